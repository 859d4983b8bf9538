//! Weighing what is known of a node.

use super::peers::Peers;
use crate::inventory::Node;
use crate::lifecycle::{BootStage, Cause, Hint, Phase, Record, State};

/// All that is known of one node at one moment.
pub struct Evidence<'a> {
    pub node: &'a Node,
    pub record: &'a Record,
    pub state: State,
    /// What the batch system has against it.
    pub batch: Option<Hint>,
    /// What its manager said since it was last heard.
    pub manager: Option<&'a ManagerSays>,
    pub peers: &'a Peers<'a>,
    /// What is wrong with the transfer of its image.
    pub transfer: Option<Hint>,
}

/// A manager's answer to the question whether a node is on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ManagerSays {
    On,
    Off,
    /// It did not answer, for this reason.
    Nothing(String),
}

impl Evidence<'_> {
    /// What is wrong. A node that only takes its time has no fault.
    pub fn fault(&self) -> Option<Hint> {
        let record = self.record;
        match self.state {
            State::Unmanaged => None,
            _ if let Some((_, hint)) = record.once_state() => Some(hint),
            State::Failed => Some(self.failure()),
            _ if let Some(refusal) = record.tpm_refusal() => Some(refusal),
            _ if record.replacement.is_some() => record.replacement_hint(self.node),
            State::Unhealthy if record.phase == Phase::Unhealthy => Some(self.shortfall()),
            State::Unhealthy => self.batch.clone(),
            State::Ready => (self.batch.clone())
                .or_else(|| record.hint.clone())
                .or_else(|| self.failed_probe()),
            State::Stalled | State::Offline => self.known().or_else(|| self.suspicion()),
            _ => self.known(),
        }
    }

    /// What is wrong if the next step never comes.
    pub fn suspicion(&self) -> Option<Hint> {
        let (node, record) = (self.node, self.record);
        if let Some(since) = record.silent_since() {
            let unreachable = || match self.manager? {
                ManagerSays::Nothing(why) => {
                    Some(Cause::ManagerUnreachable.because(format!("it is silent, and {why}")))
                }
                _ => None,
            };
            let shared = self.peers.stand_in(node).or_else(unreachable);
            if let Some(hint) = shared.or_else(|| self.peers.silent_chassis(node, since)) {
                return Some(hint);
            }
        }
        match self.state {
            State::Offline => Some(Cause::ReportsStopped.because(Cause::ReportsStopped.title())),
            _ => self.batch.clone().or_else(|| record.stoppage()),
        }
    }

    /// What is wrong for certain, however long the node is given.
    fn known(&self) -> Option<Hint> {
        let record = self.record;
        if record.cause == Some(Cause::NotStarted) {
            return Some(match self.manager {
                Some(ManagerSays::Nothing(_)) => self.on_record(Cause::ManagerUnreachable),
                _ => self.on_record(Cause::NotStarted),
            });
        }
        // Until its manager is told to power it on, an armed node is rightly off.
        if self.manager == Some(&ManagerSays::Off) && self.state.is_fault() {
            return Some(Cause::PoweredOff.because("its manager says that it is powered off"));
        }
        let unreachable = |hint: &Hint| hint.cause == Cause::BatchUnreachable;
        (record.cause.map(|cause| self.on_record(cause)))
            .or_else(|| record.hint.clone())
            .or_else(|| self.transfer.clone())
            .or_else(|| record.trace.wrong_architecture())
            .or_else(|| self.batch.clone().filter(unreachable))
    }

    fn on_record(&self, cause: Cause) -> Hint {
        let reason = self.record.with_hint(self.record.reason.clone());
        cause.because(reason.unwrap_or_else(|| cause.title().into()))
    }

    /// Why its install failed. An installer says only that it gave up; we may have seen why.
    fn failure(&self) -> Hint {
        let record = self.record;
        let cause = record.cause.unwrap_or(Cause::InstallerFailed);
        let ours = |cause: &Cause| matches!(cause, Cause::PackageMissing | Cause::CannotServe);
        let seen = record.hint.as_ref().map(|hint| hint.cause).filter(ours);
        let deeper = match cause {
            Cause::InstallerFailed => record.trace.missing_package(),
            Cause::InstallLoop => {
                (record.tpm_refusal()).or_else(|| record.trace.wrong_architecture())
            }
            _ => return self.on_record(cause),
        };
        match (seen, deeper) {
            (None, Some(deeper)) => {
                let text = format!("{}; {}", deeper.text, self.on_record(cause).text);
                deeper.cause.because(text)
            }
            _ => self.on_record(seen.unwrap_or(cause)),
        }
    }

    /// Why it is unhealthy: its memory, its CPUs or a check.
    fn shortfall(&self) -> Hint {
        let declared = &self.node.settings;
        self.on_record(match &self.record.report {
            Some(report) if Some(report.memory) < declared.least_memory() => Cause::LowMemory,
            Some(report) if Some(report.cpus) < declared.cpus => Cause::FewCpus,
            _ => Cause::CheckFailed,
        })
    }

    fn failed_probe(&self) -> Option<Hint> {
        let report = self.record.report.as_ref()?;
        let mut probes = self.node.settings.probes.keys();
        let probe = probes.find(|probe| report.failed_probes.contains_key(*probe))?;
        Some(match self.peers.fails_everywhere(probe) {
            true => Cause::ProbeFailsEverywhere
                .because(format!("the probe `{probe}` fails on every node")),
            false => Cause::ProbeFailed.because(format!("lacks `{probe}`: its probe fails")),
        })
    }
}

impl Record {
    /// The last thing that worked, in more detail than [`Record::step`] while it netboots.
    pub fn last_success(&self) -> Option<&str> {
        Some(match self.trace.stage {
            BootStage::Addressed => "it was given its address",
            BootStage::Loader => "it asked for its loader",
            BootStage::Config => "its loader asked for its config",
            BootStage::KernelAlone => "its loader fetched the kernel",
            _ if self.step.is_empty() => return None,
            _ => self.step.as_str(),
        })
    }

    /// What should follow [`Self::last_success`].
    pub fn expected(&self) -> Option<&'static str> {
        Some(match (self.phase, self.trace.stage) {
            _ if self.once_state().is_some() => "it reboots, into its own system",
            (Phase::Declared, _) => return None,
            (Phase::Armed, _)
                if self
                    .hint
                    .as_ref()
                    .is_some_and(|it| it.cause == Cause::NoLoader) =>
            {
                "it is offered a loader"
            }
            (Phase::Armed, _) => "its firmware asks to boot",
            (_, BootStage::Offered) => "it takes the address that we offer",
            (_, BootStage::Addressed) => "it asks for its loader",
            (_, BootStage::Loader) => "the loader arrives, and asks for its config",
            (_, BootStage::Config) => "the loader fetches the kernel and initrd",
            (_, BootStage::KernelAlone) => "the loader fetches the initrd",
            (_, BootStage::Kernel) => "the kernel starts, and calls home",
            (Phase::Booting, _) => "its image starts, and it signs in",
            (Phase::Failed, _) if self.cause == Some(Cause::MachineChanged) => return None,
            (Phase::Installing | Phase::Failed, _) => "the installer goes on to its end",
            (Phase::Rebooting, _) => "it boots from its disk, and signs in",
            _ if self.offline => "it signs in each minute",
            (Phase::Checking | Phase::Unhealthy, _) => "a report that matches the inventory",
            (Phase::HandingOver, _) => "the batch system takes it",
            (Phase::Ready, _) => return None,
        })
    }
}
