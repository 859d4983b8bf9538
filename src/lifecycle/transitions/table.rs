//! Every change of a node's phase. No other file sets one.
//!
//! ```text
//! Declared ─▶ Armed ─▶ Booting ─▶ Installing ─▶ Rebooting ─▶ Checking ─▶ HandingOver ─▶ Ready
//!                         └────────── diskless ─────────────────┘  └─▶ Unhealthy ─┘
//! ```
//!
//! Each transition names the method of [`Record`] that decides on it.

use jiff::Timestamp;

use crate::lifecycle::{BootTrace, Cause, Phase, Record};

/// What moves a node on.
pub(super) enum Transition<'a> {
    /// An admin or a rollout asked for an install, in any phase: `arm`.
    Armed,
    /// An admin asked for a one-off boot: `boot_once`.
    ArmedOnce,
    /// Its manager started the armed node: `took_power_step`.
    Started { was_on: bool },
    /// The arming was cancelled, expired or became void before any erase: `disarm`.
    Disarmed { why: &'a str, has_system: bool },
    /// Firmware asked to boot a node that is armed or diskless, and the gate agreed. This opens a
    /// boot window: `firmware_asked`. For a running node that has a TPM, this and the next wait
    /// until it falls silent: `believe_netboot`.
    WindowOpened,
    /// Both files were sent inside the window, which may now give out secrets: `delivered`.
    KernelDelivered,
    /// An armed node that has both files signed in over TLS, which is the only other way to a boot
    /// window: `hand_out_kexec`.
    KexecOpenedWindow,
    /// That kexec failed or was not tried, which closes the window: `fall_back`.
    KexecGivenUp,
    /// The installer or the diskless script named its next step: `progress`.
    Progressed { step: &'a str, diskless: bool },
    /// The gate allowed the installer to write: `erase`.
    Erasing { disk: &'a str },
    /// The script ended well, which closes the window: `finish`.
    Finished { diskless: bool },
    /// A one-off boot has started, or will not, which closes the window: `settle_once`.
    OneOffSettled { step: &'a str },
    /// An armed node netbooted, but its old system signed in, which closes the window: `sign_in`.
    OldSystemReturned,
    /// A system that we did not install signed in with the key of `adopt`: `accept_invitation`.
    Adopted,
    /// Its system said hello from a new boot: `hello`.
    SignedIn,
    /// Its report shows missing hardware or a failed check: `reported`.
    FellShort,
    /// Its report is good: `reported`.
    PassedChecks { to_batch: bool },
    /// The controller has other plugins, with which it must launch a task: `retest_launch`.
    ControllerChanged,
    /// The batch system has it in service: `handed_over`.
    HandedOver,
    /// `replace` bound a new board: `take_new_board`.
    NewBoardBound,
    /// It reported from that board: `end_replacement`.
    NewBoardReported,
    /// An admin took a `replace` back: `cancel_replacement`.
    ReplacementCancelled,
}

impl Transition<'_> {
    /// The phase that it leads to, and the step that `status` then shows.
    fn outcome(self) -> (Phase, String) {
        use Phase::*;
        let (phase, step) = match self {
            Self::Armed | Self::KexecGivenUp => (Armed, "armed"),
            Self::ArmedOnce => (Armed, "armed for one boot"),
            Self::Started { was_on } => (Armed, restarted(was_on)),
            Self::Disarmed { why, has_system } if has_system => (Checking, why),
            Self::Disarmed { why, .. } => (Declared, why),
            Self::WindowOpened => (Booting, "its firmware asked to boot"),
            Self::KernelDelivered => (Booting, "kernel and initrd delivered"),
            Self::KexecOpenedWindow => (Booting, "netboots by kexec"),
            Self::Progressed { step, diskless } if diskless => (Booting, step),
            Self::Progressed { step, .. } => (Installing, step),
            Self::Erasing { disk } => return (Installing, format!("erasing {disk}")),
            Self::Finished { diskless: true } => (Booting, "starting its image in memory"),
            Self::Finished { diskless: false } => (Rebooting, "installed"),
            Self::OneOffSettled { step } => (Booting, step),
            Self::OldSystemReturned => (Armed, "signed in"),
            Self::Adopted => (Checking, "adopted"),
            Self::SignedIn => (Checking, "signed in"),
            Self::FellShort => (Unhealthy, "reported in"),
            Self::PassedChecks { to_batch: true } => (HandingOver, "passed its checks"),
            Self::PassedChecks { to_batch: false } => (Ready, "passed its checks"),
            Self::ControllerChanged => (HandingOver, "the controller's settings changed"),
            Self::HandedOver => (Ready, "handed over"),
            Self::NewBoardBound => (Rebooting, "its new board was bound"),
            Self::NewBoardReported => (Checking, "reported from its new board"),
            Self::ReplacementCancelled => (Checking, "its replacement was cancelled"),
        };
        (phase, step.to_owned())
    }
}

impl Record {
    /// Makes a transition, and forgets what was wrong at the step before.
    pub(super) fn advance(&mut self, transition: Transition, now: Timestamp) {
        (self.phase, self.step) = transition.outcome();
        self.timing.reached(self.phase, &self.step, now);
        self.since = now;
        self.reason = None;
        self.cause = None;
        self.hint = None;
        self.trace = BootTrace::default();
    }

    /// Moves to `Failed`, which ends any arming and window. It keeps the last step, which tells
    /// how far the node came.
    ///
    /// A node fails when its installer gives up (`give_up`) or has used all attempts
    /// (`firmware_asked`), when it is disarmed with its disk erased (`disarm`), when another
    /// machine is bound to it (`lost_its_machine`), and again after a one-off boot (`end_once`).
    pub(super) fn fail(&mut self, cause: Cause, reason: String, now: Timestamp) {
        self.phase = Phase::Failed;
        self.timing.stop(now);
        self.since = now;
        self.reason = Some(reason);
        self.cause = Some(cause);
        (self.arming, self.once) = (None, None);
        self.window = None;
        self.call_off_start();
    }
}

/// What a manager did to start a node, in words.
pub fn restarted(was_on: bool) -> &'static str {
    if was_on { "power-cycled" } else { "powered on" }
}
