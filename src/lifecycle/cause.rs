//! The causes that we tell apart.

use serde::{Deserialize, Serialize};

/// Why a node is stuck or unwell. The names are stored, and promised to scripts. They are in the
/// order in which a node can meet them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    NoMac,
    SlotEmpty,
    MachineChanged,
    BeingReplaced,
    ManagerUnreachable,
    NotStarted,
    PoweredOff,
    ChassisPortsOff,
    ChassisSilent,
    UndeclaredMac,
    NeverHeard,
    OldSystem,
    WrongNetwork,
    UndeclaredRelay,
    OtherDhcpServer,
    AddressInUse,
    OfferNotTaken,
    WrongArchitecture,
    NoLoader,
    NothingFetched,
    MissingFile,
    TransferFails,
    NoConfigRequest,
    KernelNotFetched,
    InitrdNotFetched,
    NeverCalledHome,
    WrongTpm,
    CannotServe,
    PackageMissing,
    ImageStuck,
    InstallerQuiet,
    InstallerFailed,
    InstallLoop,
    InstallStopped,
    NeverCameBack,
    WrongKey,
    NoReport,
    LowMemory,
    FewCpus,
    CheckFailed,
    ProbeFailed,
    ProbeFailsEverywhere,
    BatchUnreachable,
    BatchWaiting,
    BatchRefused,
    CannotLaunch,
    Drained,
    ReportsStopped,
    OneOffBoot,
}

/// A fault: its cause, and a sentence about this case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hint {
    pub cause: Cause,
    pub text: String,
}

impl Cause {
    /// Its name in JSON.
    pub fn code(self) -> String {
        let value = serde_json::to_value(self).unwrap_or_default();
        value.as_str().unwrap_or_default().to_owned()
    }

    /// A hint with this cause and `text`.
    pub fn because(self, text: impl Into<String>) -> Hint {
        Hint {
            cause: self,
            text: text.into(),
        }
    }

    /// The cause in words that are true of every node that has it.
    pub fn title(self) -> &'static str {
        match self {
            Self::NoMac => "its MAC is not known",
            Self::SlotEmpty => "its slot is empty",
            Self::MachineChanged => "it is not the machine that we know",
            Self::BeingReplaced => "its board is being replaced",
            Self::ManagerUnreachable => "its manager cannot be asked",
            Self::NotStarted => "its manager did not start it",
            Self::PoweredOff => "it is powered off",
            Self::ChassisPortsOff => "the external ports of its chassis are off",
            Self::ChassisSilent => "its whole chassis is silent",
            Self::UndeclaredMac => "an undeclared MAC asks to boot in its place",
            Self::NeverHeard => "armed, but no boot request came",
            Self::OldSystem => "it runs its old system",
            Self::WrongNetwork => "it asks on a network that is not its own",
            Self::UndeclaredRelay => "it asks through a relay that is not declared",
            Self::OtherDhcpServer => "it took an offer from another DHCP server",
            Self::AddressInUse => "another machine has its address",
            Self::OfferNotTaken => "it asks for an address, but never takes our offer",
            Self::WrongArchitecture => "its system is for another architecture",
            Self::NoLoader => "its system has no loader for its firmware",
            Self::NothingFetched => "it got its address, but asked for no file",
            Self::MissingFile => "it asked for a file that we do not have",
            Self::TransferFails => "a TFTP transfer to it does not finish",
            Self::NoConfigRequest => "it fetched its loader, which asked for no config",
            Self::KernelNotFetched => "its loader has its config, but fetched no kernel",
            Self::InitrdNotFetched => "its loader fetched the kernel, but not the initrd",
            Self::NeverCalledHome => "kernel and initrd delivered, but it never called home",
            Self::WrongTpm => "a machine netboots in its name without its TPM",
            Self::CannotServe => "the head cannot produce what it asked for",
            Self::PackageMissing => "a package is missing from the mirror",
            Self::ImageStuck => "its image has stopped arriving",
            Self::InstallerQuiet => "the installer went quiet",
            Self::InstallerFailed => "the installer failed",
            Self::InstallLoop => "it starts the installer again and again",
            Self::InstallStopped => "its install was stopped with the disk erased",
            Self::NeverCameBack => "installed, but never came back",
            Self::WrongKey => "something signs in from its address with a key we do not know",
            Self::NoReport => "no report came",
            Self::LowMemory => "it has less memory than declared",
            Self::FewCpus => "it has fewer CPUs than declared",
            Self::CheckFailed => "a check fails",
            Self::ProbeFailed => "a probe fails, so it lacks a feature",
            Self::ProbeFailsEverywhere => "a probe fails on every node",
            Self::BatchUnreachable => "passed its checks; the batch system does not answer",
            Self::BatchWaiting => "passed its checks, but is not in the batch system",
            Self::BatchRefused => "the batch system refuses it",
            Self::CannotLaunch => "the batch system cannot launch a job on it",
            Self::Drained => "drained by an admin",
            Self::ReportsStopped => "its reports have stopped",
            Self::OneOffBoot => "it was given a one-off boot",
        }
    }
}
