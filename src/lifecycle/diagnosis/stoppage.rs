//! Where a node has stopped, as far as its own record can tell.

use crate::lifecycle::{BootStage, Cause, Hint, Phase, Record};

impl Record {
    /// Whether it is in its firmware or loader, or its kernel has yet to call home.
    pub fn is_loading(&self) -> bool {
        self.phase == Phase::Booting && self.trace.stage != BootStage::None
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
            Phase::Booting if self.is_loading() => self.trace.stoppage(),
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
