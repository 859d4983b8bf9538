//! The test launch, which stands between a node's checks and its hand-over.

use jiff::Timestamp;

use super::table::Transition;
use crate::lifecycle::{Fields, Launch, LaunchResult, Phase, Record};

impl Record {
    /// Whether it is to try a launch with its next report: once in a boot, on its way into service.
    /// An adopted node's batch system is as another tool set it up.
    pub fn is_due_a_launch(&self, boot: &str) -> bool {
        let in_service = self.phase == Phase::Ready || self.is_spared();
        let has_passed = self.launch().is_some_and(|it| it.has_passed_in(boot));
        !in_service && !has_passed && !self.is_adopted()
    }

    /// Takes the launch fields of a report whose key was checked. Returns why a launch failed, if
    /// that is news.
    pub fn launch_reported(&mut self, fields: &Fields) -> Option<String> {
        let had_failed = self.launch_failure().is_some();
        self.launch = Launch::parse(fields, self.launch()).map(Box::new);
        let failure = self.launch_failure().filter(|_| !had_failed);
        failure.map(String::from)
    }

    /// Takes it out of service until its daemon has the controller's new settings, and has launched
    /// a task with them.
    pub fn retest_launch(&mut self, now: Timestamp) {
        let is_adopted = self.is_adopted();
        let Some(launch) = self.launch.as_mut().filter(|_| !is_adopted) else {
            return;
        };
        let why = "it has yet to launch a task with the controller's new settings";
        launch.result = Some(LaunchResult::Waiting(why.into()));
        if self.phase == Phase::Ready {
            self.advance(Transition::ControllerChanged, now);
        }
    }

    pub fn launch(&self) -> Option<&Launch> {
        self.launch.as_deref()
    }

    /// The result of a launch that keeps it from being handed over.
    pub fn awaited_launch(&self) -> Option<&LaunchResult> {
        let result = self.launch()?.result.as_ref()?;
        (self.phase == Phase::HandingOver && *result != LaunchResult::Passed).then_some(result)
    }

    pub fn launch_failure(&self) -> Option<&str> {
        match self.awaited_launch()? {
            LaunchResult::Failed(why) => Some(why),
            LaunchResult::Passed | LaunchResult::Waiting(_) => None,
        }
    }
}
