//! The boot window: from a firmware's request, or a kexec, to the end of the install.

use jiff::Timestamp;

use super::table::Transition;
use crate::inventory::{Boot, Channel, HardwareAddress, Node};
use crate::lifecycle::{
    Act, BootStage, Cause, Credential, Firmware, Gate, Identity, Installed, Phase, Record, Refusal,
    Window,
};
use crate::text::counted;

/// One of the two files that a loader fetches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    Kernel,
    Initrd,
}

impl Delivery {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Initrd => "initrd",
        }
    }
}

/// Why a node's request is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denied {
    #[error("this node has no boot window with that token")]
    NoWindow,
    #[error("the kernel and initrd have not been delivered in this boot window")]
    NotDelivered,
    #[error("this node is not armed for an install to disk")]
    NotArmed,
    #[error("the secrets have not been fetched in this boot window")]
    NoKey,
    #[error("this is not the node's key")]
    WrongKey,
    #[error("this must not be asked in the clear; see \"Channels\" in the manual's node protocol")]
    InTheClear,
    #[error(
        "the machine at its address {0}, and gets no secret; if the node has a new board or TPM, run `provision replace`"
    )]
    WrongTpm(String),
    #[error(transparent)]
    Gate(#[from] Refusal),
}

/// A firmware's request to boot, with what the head has for it.
pub struct BootRequest<'a> {
    /// The port that it came from.
    pub port: HardwareAddress,
    pub firmware: Firmware,
    /// We have a loader that this firmware can start.
    pub has_loader: bool,
    /// The build that the inventory asks for, if the node is diskless and there is one.
    pub target: Option<&'a str>,
}

/// Why a firmware's request opened no boot window.
#[derive(Debug, PartialEq, Eq)]
pub enum NoWindow {
    NoLoader,
    /// It has nothing to start: it is not armed, and has a disk or no build.
    NoImage,
    Refused(Refusal),
    /// The kernel gave no random bytes.
    NoToken,
}

impl Window {
    fn delivered(&self) -> bool {
        self.kernel && self.initrd
    }

    /// Whether `token` is the one that was encrypted to a TPM.
    pub(super) fn has_second_token(&self, token: &str) -> bool {
        (self.challenge.as_ref()).is_some_and(|challenge| challenge.token == token)
    }
}

impl Record {
    /// Decides whether a firmware's request opens a boot window, or keeps one open. A node that
    /// has used up its attempts fails here, and gets none.
    pub fn firmware_asked(
        &mut self,
        gate: &Gate,
        request: BootRequest,
        new_token: impl FnOnce() -> Option<String>,
    ) -> Result<(), NoWindow> {
        let Gate {
            cluster, node, now, ..
        } = *gate;
        self.hint = None;
        self.leave_once(now);
        self.kexec_met_firmware();
        if !request.has_loader {
            return Err(NoWindow::NoLoader);
        }
        let image = self
            .next_image(node, request.target)
            .ok_or(NoWindow::NoImage)?
            .to_owned();
        if let Err(refusal) = gate.allow(self, Act::Netboot) {
            self.window = None;
            return Err(NoWindow::Refused(refusal));
        }
        self.open_window(node, image, new_token().ok_or(NoWindow::NoToken)?, now);
        if let Some(system) = cluster.system_of(node) {
            self.trace.firmware_asked(request.firmware, system.arch);
        }
        if let Some(window) = &mut self.window {
            window.mac = Some(request.port);
        }
        Ok(())
    }

    /// The build that it would start if it netbooted now. `target` is the inventory's, which only
    /// a diskless node that has never run takes unasked.
    pub(in crate::lifecycle) fn next_image<'a>(
        &'a self,
        node: &Node,
        target: Option<&'a str>,
    ) -> Option<&'a str> {
        if let Some(arming) = &self.arming {
            return Some(&arming.image);
        }
        if let Some(entry) = self.one_off() {
            return Some(&entry.image);
        }
        let own = self.installed.as_ref().and_then(Installed::source);
        own.or(target)
            .filter(|_| node.settings.boot == Boot::Memory && self.phase != Phase::Failed)
    }

    pub(super) fn boots_to_memory(&self, node: &Node) -> bool {
        node.settings.boot == Boot::Memory || self.once.is_some()
    }

    /// Opens a window for `image`, unless its attempts are used up. `token` is used only if none is
    /// open, since firmware and loaders ask many times in one boot.
    pub(in crate::lifecycle) fn open_window(
        &mut self,
        node: &Node,
        image: String,
        token: String,
        now: Timestamp,
    ) {
        let limit = node.settings.limits.attempts;
        if (self.arming.as_ref()).is_some_and(|arming| arming.attempts >= limit) {
            let reason = format!(
                "started the installer {} and never finished; its last step: {}",
                counted(limit as usize, "time"),
                self.step
            );
            return self.fail(Cause::InstallLoop, reason, now);
        }
        if (self.once.as_ref()).is_some_and(|once| once.attempts >= limit) {
            let tries = counted(limit as usize, "time");
            let reason = format!("it was tried {tries}; its last step: {}", self.step);
            return self.settle_once(Err(reason), now);
        }
        self.call_off_start();
        let earlier = self.window.take();
        let same_boot = earlier.as_ref().filter(|window| !window.delivered());
        let progress = same_boot.map(|window| (window.kernel, window.initrd));
        let (kernel, initrd) = progress.unwrap_or_default();
        self.window = Some(Box::new(Window {
            started: earlier.as_ref().is_some_and(|window| window.started),
            challenge: earlier.as_ref().and_then(|window| window.challenge.clone()),
            token: earlier.map_or(token, |window| window.token),
            image,
            diskless: self.boots_to_memory(node),
            mac: None,
            kernel,
            initrd,
            active: now,
            next_key: None,
            channel: Channel::Clear,
        }));
        // Firmware that asks for ever and loads nothing must come to show as stalled.
        if progress.is_none() {
            self.advance_unproven(Transition::WindowOpened, now);
            self.trace.stage = BootStage::Offered;
        }
    }

    /// Notes that a file of `image` was sent to it whole. An attempt is a kernel and an initrd
    /// after a firmware request, so further downloads, which any user could make, count for
    /// nothing.
    pub fn delivered(&mut self, image: &str, file: Delivery, now: Timestamp) {
        let program = self.one_off().and_then(|entry| entry.program.as_ref());
        let has_initrd = program.map(|program| program.has_initrd);
        let open = |window: &&mut Window| window.image == image && !window.delivered();
        let Some(window) = self.window.as_deref_mut().filter(open) else {
            return;
        };
        match file {
            Delivery::Kernel => window.kernel = true,
            Delivery::Initrd => window.initrd = true,
        }
        window.initrd |= has_initrd == Some(false);
        if window.delivered() && has_initrd.is_some() {
            self.settle_once(Ok(()), now);
        } else if window.delivered() {
            window.started = true;
            window.active = now;
            if let Some(arming) = &mut self.arming {
                arming.attempts += 1;
            }
            if let Some(once) = &mut self.once {
                once.attempts += 1;
            }
            let foreign = self.trace.foreign.take();
            self.advance_unproven(Transition::KernelDelivered, now);
            (self.trace.stage, self.trace.foreign) = (BootStage::Kernel, foreign);
        } else if window.kernel {
            self.trace.reached(BootStage::KernelAlone);
        }
    }

    /// Admits a request that names `token`, once the kernel and initrd were delivered, and keeps
    /// the window open. If the node has a TPM, only the second token will do.
    pub fn enter(&mut self, token: &str, now: Timestamp) -> Result<&Window, Denied> {
        let is_proven = self.enter_unproven(token, now)?.has_second_token(token);
        match &mut self.tpm {
            Some(tpm) if is_proven => tpm.refused = None,
            Some(_) => return Err(Denied::WrongTpm("shows no TPM".into())),
            None => {}
        }
        self.window().ok_or(Denied::NoWindow)
    }

    /// Like [`Self::enter`], for the requests by which a machine shows its TPM.
    pub(super) fn enter_unproven(
        &mut self,
        token: &str,
        now: Timestamp,
    ) -> Result<&mut Window, Denied> {
        let fits = |window: &&mut Window| window.token == token || window.has_second_token(token);
        let window = self.window.as_deref_mut().filter(fits);
        let window = window.ok_or(Denied::NoWindow)?;
        if !window.started {
            return Err(Denied::NotDelivered);
        }
        window.active = now;
        // The kernel that a kexec started is alive.
        self.kexec.take_if(|kexec| kexec.is_started());
        Ok(window)
    }

    /// Admits a request for the secrets, after which the node has `key`.
    pub fn issue_key(
        &mut self,
        token: &str,
        key: Credential,
        now: Timestamp,
    ) -> Result<&Window, Denied> {
        self.enter(token, now)?;
        let window = self.window.as_mut().ok_or(Denied::NoWindow)?;
        (window.next_key, window.channel) = (Some(key.key_hash), key.channel);
        Ok(window)
    }

    /// Notes the step that the installer or the diskless script has reached.
    pub fn progress(&mut self, token: &str, step: &str, now: Timestamp) -> Result<(), Denied> {
        let diskless = self.enter(token, now)?.diskless;
        self.advance(Transition::Progressed { step, diskless }, now);
        Ok(())
    }

    /// Lets the installer write to `disk`, if the gate agrees with what it `said` of its machine.
    /// The old system's key ends here.
    pub fn erase(
        &mut self,
        gate: &Gate,
        token: &str,
        disk: &str,
        mut said: Identity,
    ) -> Result<(), Denied> {
        let now = gate.now;
        let Window { diskless, mac, .. } = *self.enter(token, now)?;
        if !(self.arming.as_ref()).is_some_and(|arming| !diskless || arming.makes_local) {
            return Err(Denied::NotArmed);
        }
        gate.allow(self, Act::Erase(&said))?;
        // A site's own template may say nothing.
        said.macs.extend(mac);
        (self.erased, self.erased_machine) = (true, Some(Box::new(said)));
        (self.installed, self.local_disk) = (None, None);
        self.advance(Transition::Erasing { disk }, now);
        Ok(())
    }

    /// Closes the window of a script that ended well, and makes the new system and its key the
    /// node's. The request may be repeated.
    pub fn finish(&mut self, token: &str, now: Timestamp) -> Result<(), Denied> {
        if self.closed_token.as_deref() == Some(token) {
            return Ok(());
        }
        let window = self.enter(token, now)?.clone();
        if self.once.is_some() {
            // The system on its disk keeps its key.
            self.closed_token = Some(token.to_owned());
            self.settle_once(Ok(()), now);
            return Ok(());
        }
        self.installed = Some(Installed {
            adopted: false,
            key_hash: window.next_key.ok_or(Denied::NoKey)?,
            channel: window.channel,
            key_change: None,
            image: window.image,
            snapshots: self.snapshots().cloned().unwrap_or_default(),
            at: now,
        });
        self.config = Default::default();
        self.closed_token = Some(token.to_owned());
        self.window = None;
        if let Some(arming) = self.arming.take().filter(|arming| arming.makes_local) {
            self.local_disk = arming.order.local_disk().map(Box::new);
        }
        self.erased = false;
        self.last_heard = None;
        self.offline = false;
        self.installer_kexecs(now);
        let diskless = window.diskless;
        self.advance(Transition::Finished { diskless }, now);
        Ok(())
    }

    /// Fails the install or the one-off boot, for the reason that its script gave.
    pub fn give_up(&mut self, token: &str, reason: &str, now: Timestamp) -> Result<(), Denied> {
        self.enter(token, now)?;
        match self.once {
            Some(_) => self.settle_once(Err(reason.to_owned()), now),
            None => self.fail(Cause::InstallerFailed, reason.to_owned(), now),
        }
        Ok(())
    }
}
