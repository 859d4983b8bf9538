//! What the wire has shown of a node since its last step, and where that says it stopped.

use serde::{Deserialize, Serialize};

use super::{Cause, Hint};
use crate::inventory::Arch;
use crate::lifecycle::{Firmware, Phase, Record, TransferOutcome, WireEvent};
use crate::text::printable;

/// What apt, dnf and Anaconda log before the name of a package that no repo lists.
const NO_SUCH_PACKAGE: [&str; 3] = [
    "Unable to locate package ",
    "No match for argument: ",
    "missing packages: ",
];

/// Anyone could have sent these packets, so they explain and decide nothing.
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
    KernelAlone,
    /// With its initrd.
    Kernel,
}

impl BootTrace {
    fn is_loading(&self) -> bool {
        (BootStage::Offered..BootStage::Kernel).contains(&self.stage)
    }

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

    pub fn firmware_asked(&mut self, firmware: Firmware, arch: Arch) {
        if let Some(own) = firmware.arch().filter(|_| self.is_loading()) {
            self.foreign = (own != arch).then(|| firmware.to_string());
        }
    }

    fn transferred(&mut self, file: &str, outcome: TransferOutcome) {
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

impl Record {
    pub fn saw(&mut self, event: &WireEvent) {
        match event {
            WireEvent::Addressed => self.trace.reached(BootStage::Addressed),
            WireEvent::Transfer { file, outcome } => self.trace.transferred(file, *outcome),
            WireEvent::NotOnHttp { file } => {
                self.trace.transferred(file, TransferOutcome::NotFound)
            }
            _ => {}
        }
        if self.trace.broken.is_none() {
            self.hint.take_if(|hint| hint.cause == Cause::TransferFails);
        }
        // A transfer's last ACK may be lost, and then it times out long after the node went on.
        let outrun = matches!(event, WireEvent::Transfer { .. }) && !self.trace.is_loading();
        if let Some(cause) = event.cause().filter(|_| !outrun) {
            self.hint = Some(cause.because(event.to_string()));
        }
    }

    /// What is wrong if the next step never comes, as far as this record alone can tell.
    pub(in crate::lifecycle) fn stoppage(&self) -> Option<Hint> {
        let step = &self.step;
        let just_started = (self.installed.as_ref()).is_some_and(|one| one.at == self.since);
        let plainly = |cause: Cause| cause.because(cause.title());
        Some(match self.phase {
            Phase::Armed if self.old_system_runs() => {
                Cause::OldSystem.because("armed, but its old system still runs")
            }
            Phase::Armed => plainly(Cause::NeverHeard),
            Phase::Booting if self.trace.stage != BootStage::None => self.trace.stoppage(),
            Phase::Booting if just_started => {
                Cause::NeverCameBack.because("started its image in memory, but never signed in")
            }
            Phase::Booting | Phase::Installing => {
                self.trace.missing_package().unwrap_or_else(|| {
                    Cause::InstallerQuiet.because(format!("the installer went quiet after: {step}"))
                })
            }
            Phase::Rebooting => plainly(Cause::NeverCameBack),
            Phase::Checking => Cause::NoReport.because(format!("{step}, but no report came")),
            Phase::HandingOver => plainly(Cause::BatchWaiting),
            Phase::Declared | Phase::Ready | Phase::Unhealthy | Phase::Failed => return None,
        })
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

    fn stoppage(&self) -> Hint {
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
