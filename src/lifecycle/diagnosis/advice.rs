//! What to do about each cause.

use crate::inventory::{Cluster, Node};
use crate::lifecycle::Cause;

const CONSOLE: &str = "provision console NODE";
const DISCOVER: &str = "provision discover NODE";
const DOCTOR: &str = "provision doctor";
const INSTALL: &str = "provision install NODE";
const INSTALLER_LOG: &str = "provision log --installer NODE";
const POWER: &str = "provision power status NODE";
const HEALTH: &str = "provision power health NODE";
const POWER_ON: &str = "provision power on NODE";
const PREPARE: &str = "provision chassis prepare @chassis:CHASSIS";
const REPLACE: &str = "provision replace NODE";
const LOG: &str = "provision log NODE";

impl Cause {
    /// What to do: a sentence, and the commands to try on this node, the most telling first.
    pub fn advice(self, cluster: &Cluster, node: &Node) -> (&'static str, Vec<String>) {
        let (sentence, commands) = self.remedy();
        let manager = cluster.manager_of(node);
        let is_blade = manager.is_some() && node.manager.is_none();
        let possible = |command: &&&str| match **command {
            CONSOLE | POWER | HEALTH | POWER_ON => manager.is_some(),
            PREPARE => is_blade,
            _ => true,
        };
        let mut commands = Vec::from_iter(commands.iter().filter(possible).copied());
        if commands.is_empty() {
            commands.push(LOG);
        }
        let chassis = node.chassis.as_deref().unwrap_or_default();
        let fill = |command: &str| {
            command
                .replace("CHASSIS", chassis)
                .replace("NODE", &node.name)
        };
        (sentence, commands.into_iter().map(fill).collect())
    }

    fn remedy(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::NoMac => ("Discover its MAC, or give it a `mac`.", &[DISCOVER]),
            Self::SlotEmpty => ("Fit a blade, or give it `absent: true`.", &[DISCOVER]),
            Self::MachineChanged => (
                "See what is in its place now, and accept that or put the old machine back.",
                &[DISCOVER, REPLACE],
            ),
            Self::BeingReplaced => (
                "With the new board in, bind it and let it boot. It is resumed once it passes its checks.",
                &[REPLACE, CONSOLE, "provision replace NODE --cancel"],
            ),
            Self::ManagerUnreachable => (
                "Check the manager's cable, address and credentials, or reseat it.",
                &[POWER, DOCTOR],
            ),
            Self::NotStarted => (
                "It stays armed: start it again, or reset it by hand.",
                &[HEALTH, INSTALL],
            ),
            Self::PoweredOff => (
                "Power it on. If nobody switched it off, its manager may know why.",
                &[HEALTH, POWER_ON],
            ),
            Self::ChassisPortsOff => (
                "A reset of the management module leaves them so. Enable them, and start it again.",
                &[PREPARE, INSTALL],
            ),
            Self::ChassisSilent => (
                "Look at what its blades share: the switch's external ports, its uplink and VLAN, and the power.",
                &[PREPARE, POWER, DOCTOR],
            ),
            Self::UndeclaredMac => (
                "If that is this machine, add the MAC to its `mac`, or make it boot from the declared port.",
                &["provision discover --unknown"],
            ),
            Self::NeverHeard => (
                "Check that it is on, that the network is first in its boot order, and its cable and VLAN.",
                &[CONSOLE, DOCTOR],
            ),
            Self::OldSystem => (
                "Reset it with the network first in its boot order, and watch where it boots from.",
                &[CONSOLE, INSTALL],
            ),
            Self::WrongNetwork => (
                "Move its cable or its port's VLAN, or give it an address in that network.",
                &["provision nodes NODE"],
            ),
            Self::UndeclaredRelay => (
                "If the relay is yours, add it to the network's `relays`.",
                &["provision apply"],
            ),
            Self::OtherDhcpServer => (
                "Stop that server, or make it ignore this node, and start the node again.",
                &[DOCTOR, INSTALL],
            ),
            Self::AddressInUse => (
                "Find the other machine with `arping`, and give one of them another address.",
                &["provision nodes NODE"],
            ),
            Self::OfferNotTaken => (
                "Our replies may not reach it: check the head's firewall, and DHCP snooping on the switch.",
                &[DOCTOR, CONSOLE],
            ),
            Self::WrongArchitecture | Self::NoLoader => (
                "Give it a system whose `arch` and `loader` suit it, or change its firmware's boot mode.",
                &["provision nodes NODE", CONSOLE],
            ),
            Self::NothingFetched => (
                "Our reply or its TFTP request is lost: check the head's firewall for UDP port 69.",
                &[DOCTOR, CONSOLE],
            ),
            Self::MissingFile => (
                "Put the file in the `files` folder, or correct the template that names it.",
                &[LOG, "provision check"],
            ),
            Self::TransferFails => (
                "Check its cable, duplex and MTU, and the head's firewall; `services.tftp.max_blksize` makes packets smaller.",
                &[LOG, DOCTOR],
            ),
            Self::NoConfigRequest => (
                "The loader did not start, or has no network. Secure Boot refuses an unsigned one.",
                &[CONSOLE, "provision check"],
            ),
            Self::KernelNotFetched => (
                "The loader waits at a prompt, rejects its config, or cannot reach our HTTP port.",
                &[CONSOLE, "provision render NODE", DOCTOR],
            ),
            Self::InitrdNotFetched => (
                "The loader refused the kernel, ran out of memory, or started it with no initrd, as yaboot does a zImage.",
                &[CONSOLE, "provision check", "provision render NODE"],
            ),
            Self::NeverCalledHome => (
                "The kernel panicked, lacks the driver for its network card, or cannot reach our HTTP port.",
                &[CONSOLE, DOCTOR],
            ),
            Self::WrongTpm => (
                "If its board or TPM is new, replace it. If not, see that its firmware has the TPM on, and that no other machine has its MAC.",
                &[REPLACE, CONSOLE, LOG],
            ),
            Self::CannotServe => (
                "Mend that on the head; the node carries on if it is still asking.",
                &["provision check", DOCTOR],
            ),
            Self::PackageMissing => (
                "Correct `packages`, or sync the repo that should have it, and install again.",
                &[INSTALLER_LOG, "provision mirror list", INSTALL],
            ),
            Self::ImageStuck => (
                "Check its link, and that booting nodes can reach one another on the TCP ports \
                 6881 to 6889. A node that still runs turns to the head alone within two minutes.",
                &[CONSOLE, INSTALLER_LOG],
            ),
            Self::InstallerQuiet => (
                "It may be waiting for an answer on its console.",
                &[CONSOLE, INSTALLER_LOG],
            ),
            Self::InstallerFailed => (
                "Mend what the installer names, and install again.",
                &[INSTALLER_LOG, INSTALL],
            ),
            Self::InstallLoop => (
                "It resets before the install ends: look for a panic, a watchdog or bad memory.",
                &[CONSOLE, HEALTH, INSTALL],
            ),
            Self::InstallStopped => ("It has no system; install it.", &[INSTALL]),
            Self::NeverCameBack => (
                "Check that its disk follows the network in its boot order, and that the new system starts.",
                &[CONSOLE],
            ),
            Self::WrongKey => (
                "Another machine has its address, its disk is from another install, or we run from an older backup.",
                &[LOG, "provision adopt NODE", INSTALL],
            ),
            Self::NoReport => (
                "A check may hang, or its agent has stopped; log in and look.",
                &["ssh root@NODE /usr/lib/provision/agent report"],
            ),
            Self::LowMemory => (
                "Reseat or replace the DIMM, or correct its `memory`.",
                &[HEALTH, "provision nodes NODE"],
            ),
            Self::FewCpus => (
                "Look for a disabled processor or SMT in its firmware, or correct its `cpus`.",
                &[HEALTH, "provision nodes NODE"],
            ),
            Self::CheckFailed => (
                "Mend it on the node, which returns to service when the check passes.",
                &["ssh root@NODE"],
            ),
            Self::ProbeFailed => (
                "Other nodes pass, so suspect its own card or cable. Jobs that need the feature avoid it.",
                &["ssh root@NODE"],
            ),
            Self::ProbeFailsEverywhere => (
                "Suspect what they share: the driver's package, the fabric's switch, or the probe's command.",
                &["ssh root@NODE"],
            ),
            Self::BatchUnreachable => (
                "Start the batch system's server; the node is then handed over by itself.",
                &[DOCTOR],
            ),
            Self::BatchWaiting => (
                "Check that the batch system's daemon runs on the node, and can reach its server.",
                &["ssh root@NODE", DOCTOR],
            ),
            Self::BatchRefused => (
                "Compare what the batch system is told with what the node has.",
                &["provision render --batch", "provision status NODE --json"],
            ),
            Self::CannotLaunch => (
                "See the log of the batch system's daemon there. A version that does not suit needs other `batch.packages`. The launch is tried again each minute.",
                &["ssh root@NODE", "provision status NODE --json"],
            ),
            Self::Drained => (
                "It stays drained until it is resumed the way it was drained: by us, or in the batch system.",
                &["provision resume NODE"],
            ),
            Self::OneOffBoot => (
                "Reboot it when you are done, and it starts its own system again.",
                &[CONSOLE, LOG],
            ),
            Self::ReportsStopped => (
                "It has crashed, lost its link, or its agent has stopped.",
                &[CONSOLE, "ssh root@NODE"],
            ),
        }
    }
}
