//! The state that admins see: the record's phase, judged against the clock.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::clock::elapsed;
use super::{Phase, Record};
use crate::inventory::{Node, Role};

/// A node's state, in the order that `status` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Failed,
    Stalled,
    Unhealthy,
    Offline,
    Armed,
    Booting,
    Installing,
    Rebooting,
    Checking,
    Ready,
    Declared,
    Unmanaged,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Stalled => "stalled",
            Self::Unhealthy => "unhealthy",
            Self::Offline => "offline",
            Self::Armed => "armed",
            Self::Booting => "booting",
            Self::Installing => "installing",
            Self::Rebooting => "rebooting",
            Self::Checking => "checking",
            Self::Ready => "ready",
            Self::Declared => "declared",
            Self::Unmanaged => "unmanaged",
        }
    }

    /// Whether it is failed, stalled, unhealthy or offline.
    pub fn is_fault(self) -> bool {
        self <= Self::Offline
    }

    /// Whether it is between being armed and being ready.
    pub fn is_under_way(self) -> bool {
        (Self::Armed..=Self::Checking).contains(&self)
    }
}

impl Record {
    /// The state and its reason. Reasons hold no times, so that nodes with one cause fold together.
    pub fn state(&self, node: &Node, now: Timestamp) -> (State, Option<String>) {
        if !self.is_managed(node) {
            let retired = node.settings.role == Role::Retired;
            return (State::Unmanaged, retired.then(|| "it is retired".into()));
        }
        if let Some((state, hint)) = self.once_state() {
            return (state, Some(hint.text));
        }
        let limits = &node.settings.limits;
        let (state, limit) = match self.phase {
            Phase::Checking | Phase::HandingOver | Phase::Ready | Phase::Unhealthy
                if self.offline =>
            {
                let reason = self.with_hint(Some("its reports have stopped".into()));
                return (State::Offline, reason);
            }
            Phase::Declared => (State::Declared, Duration::MAX),
            Phase::Armed => (State::Armed, limits.boot),
            // It starts anew after each refusal, so no step would ever be overdue.
            Phase::Booting if let Some(refusal) = self.tpm_refusal() => {
                return (State::Stalled, Some(refusal.text));
            }
            Phase::Booting => (State::Booting, limits.boot),
            Phase::Installing => (State::Installing, limits.install),
            Phase::Rebooting => (State::Rebooting, limits.reboot),
            Phase::Checking | Phase::HandingOver => (State::Checking, limits.check),
            Phase::Ready => (State::Ready, Duration::MAX),
            Phase::Unhealthy => (State::Unhealthy, Duration::MAX),
            Phase::Failed => (State::Failed, Duration::MAX),
        };
        if elapsed(self.since, now) <= limit {
            return (state, self.with_hint(self.reason.clone()));
        }
        let reason = self.with_hint(self.reason.clone());
        let stoppage = || self.stoppage().map(|hint| hint.text);
        (State::Stalled, reason.or_else(stoppage))
    }

    /// A line for the timeline, if anything that an admin would care for differs from `before`.
    pub fn news_since(&self, before: &Self) -> Option<String> {
        let story = |record: &Self| (record.phase, record.step.clone(), record.reason.clone());
        Some(match (self.phase, &self.reason) {
            _ if self.offline && !before.offline => "its reports have stopped".into(),
            _ if let Some(why) = self.why_no_kexec()
                && before.why_no_kexec() != Some(why) =>
            {
                format!("it goes through its firmware, because {why}")
            }
            _ if story(self) == story(before) => {
                let back = before.offline && !self.offline;
                return back.then(|| "it reports again".into());
            }
            (Phase::Failed, Some(reason)) => format!("failed: {reason}"),
            (Phase::Unhealthy, Some(reason)) => format!("unhealthy: {reason}"),
            (Phase::Ready, _) => "ready".into(),
            (_, reason) => reason.as_ref().unwrap_or(&self.step).clone(),
        })
    }

    /// `reason`, after the text of any hint.
    pub(super) fn with_hint(&self, reason: Option<String>) -> Option<String> {
        match (reason, self.hint.as_ref().map(|hint| &hint.text)) {
            (Some(reason), Some(hint)) => Some(format!("{hint}; {reason}")),
            (reason, hint) => reason.or_else(|| hint.cloned()),
        }
    }
}

/// The time from `since` to `now`, such as `45s`, `12m`, `3h` or `9d`.
pub fn ago(since: Timestamp, now: Timestamp) -> String {
    match elapsed(since, now).as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
