//! What is noted beside a node's state. Anyone could have caused it, so it decides nothing.

use crate::lifecycle::{BootStage, Cause, Hint, Record, TransferOutcome, WireEvent};

/// What `status` shows before a hint of `discover`.
const LABEL: &str = "discover: ";

/// Whether it is one of the hints that only `discover` gives, and that its next run replaces.
fn is_from_discovery(hint: &Hint) -> bool {
    use Cause::*;
    matches!(
        hint.cause,
        SlotEmpty | ManagerUnreachable | NoMac | MachineChanged
    )
}

impl Record {
    /// Notes what a service saw of it on the wire.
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

    /// Sets what `status` shows beside its state, until it next gets further.
    pub fn set_hint(&mut self, hint: Hint) {
        self.hint = Some(hint);
    }

    pub fn clear_hint_if(&mut self, is_past: impl FnOnce(&Hint) -> bool) {
        self.hint.take_if(|hint| is_past(hint));
    }

    /// Notes why discovery could not bind it, or with `None` takes that back.
    pub fn set_discovery_hint(&mut self, fault: Option<(Cause, &str)>) {
        match fault {
            Some((cause, text)) => self.set_hint(cause.because(format!("{LABEL}{text}"))),
            None => self.clear_hint_if(is_from_discovery),
        }
    }

    /// What [`Self::set_discovery_hint`] noted.
    pub fn discovery_fault(&self) -> Option<&str> {
        let hint = self.hint.as_ref().filter(|hint| is_from_discovery(hint))?;
        Some(hint.text.trim_start_matches(LABEL))
    }

    /// Notes how far its netboot has come.
    pub fn reached(&mut self, stage: BootStage) {
        self.trace.reached(stage);
    }

    /// Notes a package that its installer found in no repo.
    pub fn missed_package(&mut self, package: String) {
        self.trace.package = Some(package);
    }
}
