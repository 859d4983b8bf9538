//! The boot trace: what the wire has shown of a node since its last step. A stored format.

use serde::{Deserialize, Serialize};

use super::{Cause, Firmware, Hint, TransferOutcome};
use crate::inventory::Arch;
use crate::text::printable;

/// What apt, dnf and Anaconda log before the name of a package that no repo lists.
const NO_SUCH_PACKAGE: [&str; 3] = [
    "Unable to locate package ",
    "No match for argument: ",
    "missing packages: ",
];

/// A netboot's progress and faults. Anyone could have sent these packets, so they only explain and
/// never decide.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BootTrace {
    pub stage: BootStage,
    /// Its firmware, if that cannot run its system.
    pub foreign: Option<String>,
    /// The file that it asked for last, if we do not have it. Loaders try many names, so this
    /// means something only once nothing follows.
    pub missing: Option<String>,
    /// A file whose transfer broke off, and how often it did.
    pub broken: Option<(String, u32)>,
    /// A package that its installer found in no repo.
    pub package: Option<String>,
}

/// How far a netboot has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BootStage {
    #[default]
    None,
    Offered,
    Addressed,
    Loader,
    Config,
    /// The kernel was delivered, but not yet the initrd.
    KernelAlone,
    /// The kernel and its initrd were delivered.
    Kernel,
}

impl BootTrace {
    /// Whether a netboot has begun, and its kernel or initrd is yet to come.
    pub(super) fn is_loading(&self) -> bool {
        (BootStage::Offered..BootStage::Kernel).contains(&self.stage)
    }

    /// Notes a stage of the netboot under way. The trace never goes back.
    pub fn reached(&mut self, stage: BootStage) {
        if !self.is_loading() {
            return;
        }
        if stage >= BootStage::Loader {
            self.missing = None;
        }
        if stage > self.stage {
            (self.stage, self.broken) = (stage, None);
        }
    }

    /// Notes firmware that cannot run a system of this `arch`.
    pub fn firmware_asked(&mut self, firmware: Firmware, arch: Arch) {
        if let Some(own) = firmware.arch().filter(|_| self.is_loading()) {
            self.foreign = (own != arch).then(|| firmware.to_string());
        }
    }

    /// Notes how the transfer of a file ended.
    pub(super) fn transferred(&mut self, file: &str, outcome: TransferOutcome) {
        let earlier = |(name, _): &mut (String, u32)| name == file;
        match outcome {
            _ if !self.is_loading() => {}
            TransferOutcome::NotFound => self.missing = Some(file.to_owned()),
            TransferOutcome::Delivered => drop(self.broken.take_if(earlier)),
            TransferOutcome::SizeProbe => {}
            TransferOutcome::TimedOut | TransferOutcome::Aborted | TransferOutcome::Refused => {
                let count = self.broken.take_if(earlier).map_or(0, |(_, count)| count);
                self.broken = Some((file.to_owned(), count.saturating_add(1)));
            }
        }
    }

    /// The package that a line of an installer's log says no repo has.
    pub fn package_missed_in(line: &str) -> Option<String> {
        let mut phrases = NO_SUCH_PACKAGE.iter();
        let (_, rest) = phrases.find_map(|phrase| line.split_once(phrase))?;
        Some(printable(rest.split_whitespace().next()?, 100))
    }
}

impl BootTrace {
    pub(super) fn missing_package(&self) -> Option<Hint> {
        let package = self.package.as_ref()?;
        Some(Cause::PackageMissing.because(format!("no repo has the package {package}")))
    }

    pub(super) fn wrong_architecture(&self) -> Option<Hint> {
        let firmware = self.foreign.as_ref()?;
        let text = format!("its firmware is {firmware}, and its system is for another `arch`");
        Some(Cause::WrongArchitecture.because(text))
    }

    /// The likeliest reason why the netboot stopped at this stage.
    pub(super) fn stoppage(&self) -> Hint {
        if let Some(hint) = self.wrong_architecture() {
            return hint;
        }
        if let Some((file, count)) = &self.broken {
            let how = if *count > 1 {
                "keeps breaking"
            } else {
                "broke"
            };
            return Cause::TransferFails.because(format!("the TFTP transfer of {file} {how} off"));
        }
        if let Some(file) = &self.missing {
            let text = format!("it asked for {file}, which we do not have");
            return Cause::MissingFile.because(text);
        }
        let cause = match self.stage {
            BootStage::None | BootStage::Offered => Cause::OfferNotTaken,
            BootStage::Addressed => Cause::NothingFetched,
            BootStage::Loader => Cause::NoConfigRequest,
            BootStage::Config => Cause::KernelNotFetched,
            BootStage::KernelAlone => Cause::InitrdNotFetched,
            BootStage::Kernel => Cause::NeverCalledHome,
        };
        cause.because(cause.title())
    }
}
