//! When each step of a node's last install began. A diskless node's boot counts as an install.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Phase;
use super::clock::elapsed;

/// The most steps that are kept of an installer, which names its own. Further ones count towards
/// the last.
const INSTALLER_STEPS: usize = 48;
const NAME_LIMIT: usize = 80;

/// The steps of a node's last install, as its record stores them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timing {
    /// Each step's start and name. The list is shared, since a record is copied for every packet.
    steps: Arc<Vec<(Timestamp, String)>>,
    ended: Option<Timestamp>,
    /// It ended with the node ready.
    pub complete: bool,
}

/// One step of an install, with its start and length.
pub struct TimedStep<'a> {
    pub name: &'a str,
    pub began: Timestamp,
    /// `None` while it lasts.
    pub took: Option<Duration>,
}

impl Timing {
    /// Notes that the node has reached `step`, in `phase`.
    pub(super) fn reached(&mut self, phase: Phase, step: &str, now: Timestamp) {
        if phase == Phase::Booting && !self.is_running() {
            *self = Self::default();
        } else if !self.is_running() && (phase != Phase::Armed || self.ended.is_some()) {
            return;
        }
        let Some(name) = activity(phase, step) else {
            self.complete = phase == Phase::Ready;
            return self.stop(now);
        };
        let limit = match phase {
            Phase::Armed | Phase::Booting | Phase::Installing => INSTALLER_STEPS,
            _ => INSTALLER_STEPS + 8,
        };
        if self.steps.len() < limit && self.steps.last().is_none_or(|last| last.1 != name) {
            Arc::make_mut(&mut self.steps).push((now, name));
        }
    }

    pub(super) fn stop(&mut self, now: Timestamp) {
        if self.is_running() {
            self.ended = Some(now);
        }
    }

    fn is_running(&self) -> bool {
        !self.steps.is_empty() && self.ended.is_none()
    }

    pub fn steps(&self) -> impl Iterator<Item = TimedStep<'_>> {
        let starts = self.steps.iter().skip(1).map(|(began, _)| Some(*began));
        let ends = starts.chain([self.ended]);
        (self.steps.iter().zip(ends)).map(|((began, name), end)| TimedStep {
            name,
            began: *began,
            took: end.map(|end| elapsed(*began, end)),
        })
    }
}

/// What a node is busy with after `step`, in words that are the same for every node. `None` if the
/// install is over.
fn activity(phase: Phase, step: &str) -> Option<String> {
    let verb = step.split(' ').next().unwrap_or_default();
    let name = match (phase, step) {
        (Phase::Declared | Phase::Ready | Phase::Unhealthy | Phase::Failed, _) => return None,
        (Phase::Armed, "armed") => "waiting to be started",
        (Phase::Armed, _) => "in its firmware",
        (Phase::Booting, "its firmware asked to boot") => "loading the kernel",
        (Phase::Booting, "kernel and initrd delivered" | "netboots by kexec") => {
            "starting the kernel"
        }
        (Phase::Rebooting, _) => "rebooting",
        (Phase::Checking, _) => "running its checks",
        (Phase::HandingOver, _) => "joining the batch system",
        (Phase::Booting, "its kernel called home") => "preparing its root in memory",
        _ if step.ends_with("called home") => "starting the installer",
        _ if step.ends_with("and installing packages") => "installing packages",
        _ if verb == "erasing" => "erasing the disk",
        _ if verb == "partitioning" => "partitioning the disk",
        _ => step,
    };
    Some(name.chars().take(NAME_LIMIT).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(steps: &[(i64, Phase, &str)]) -> Timing {
        let mut timing = Timing::default();
        for &(second, phase, step) in steps {
            timing.reached(phase, step, Timestamp::from_second(second).unwrap());
        }
        timing
    }

    fn seconds(timing: &Timing) -> Vec<(&str, Option<u64>)> {
        let steps = timing.steps();
        Vec::from_iter(steps.map(|step| (step.name, step.took.map(|took| took.as_secs()))))
    }

    #[test]
    fn each_step_lasts_until_the_next_and_a_later_reboot_changes_nothing() {
        let timing = after(&[
            (0, Phase::Armed, "armed"),
            (5, Phase::Installing, "erasing sda (local, 1 MiB)"),
            (7, Phase::Installing, "erasing sda (local, 1 MiB)"),
            (9, Phase::Rebooting, "installed"),
            (69, Phase::Ready, "handed over"),
            (900, Phase::Checking, "signed in"),
            (901, Phase::Unhealthy, "reported in"),
        ]);
        let wanted = [
            ("waiting to be started", Some(5)),
            ("erasing the disk", Some(4)),
            ("rebooting", Some(60)),
        ];
        assert_eq!(seconds(&timing), wanted);
        assert!(timing.complete);
    }

    #[test]
    fn each_boot_of_a_diskless_node_is_timed_afresh() {
        let timing = after(&[
            (0, Phase::Booting, "fetching the image"),
            (9, Phase::Ready, "handed over"),
            (50, Phase::Booting, "its firmware asked to boot"),
        ]);
        assert_eq!(seconds(&timing), [("loading the kernel", None)]);
        assert!(!timing.complete);
    }

    #[test]
    fn a_talkative_installer_cannot_grow_the_record() {
        let mut timing = after(&[(0, Phase::Armed, "armed")]);
        for number in 0..1000 {
            let step = format!("{number}{}", "x".repeat(300));
            timing.reached(Phase::Installing, &step, Timestamp::UNIX_EPOCH);
        }
        timing.reached(Phase::Rebooting, "installed", Timestamp::UNIX_EPOCH);
        assert_eq!(timing.steps().last().unwrap().name, "rebooting");
        assert!(serde_json::to_string(&timing).unwrap().len() < 6000);
    }
}
