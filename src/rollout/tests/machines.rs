//! The model's machines and their managers. Each erase and each stop is held to the admins'
//! consent.

use super::bios::Setting;
use super::model::{Model, NODES, name};
use crate::inventory::{HardwareAddress, Node};
use crate::lifecycle::{
    Act, BootRequest, Delivery, DrainBreaker, Fields, Firmware, Identity, KexecErrand, NodeAction,
    PowerStep, Report, RolloutStage, Workload,
};
use crate::rollout::{Change, Nodes};
use crate::store::Withdrawal;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Doing {
    Nothing,
    #[default]
    Starting,
    /// For this node.
    Netbooting(usize),
    Writing(usize),
    Running,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Machine {
    pub doing: Doing,
    /// The node whose system it has, and that system's key.
    pub system: Option<(usize, i64)>,
    pub boots: u32,
    pub bios: Setting,
    /// Its check fails in this boot.
    ill: bool,
    /// It was told to kexec into its own system, and has not signed in since.
    kexecs: bool,
}

pub fn mac(machine: usize) -> HardwareAddress {
    HardwareAddress::Ethernet([2, 0, 0, 0x0a, 0, machine as u8 + 1])
}

pub fn machine_with_macs_of(node: &Node) -> usize {
    (0..NODES).find(|&at| node.macs == [mac(at)]).unwrap()
}

pub fn machine_at_manager_of(node: &Node) -> Option<usize> {
    Some(usize::from(node.manager.as_ref()?.address.octets()[3]) - 101)
}

impl Model<'_> {
    /// The machine does its next thing, which may go wrong.
    pub fn run(&mut self, at: usize, goes_wrong: bool) {
        match self.machines[at].doing {
            Doing::Nothing => {}
            Doing::Starting => self.boot(at, goes_wrong),
            Doing::Netbooting(node) => self.ask_to_erase(at, node),
            Doing::Writing(node) => self.end_window(at, node),
            Doing::Running => self.sign_in(at, goes_wrong),
        }
    }

    fn boot(&mut self, at: usize, ill: bool) {
        let nodes = self.fleet.cluster.nodes();
        let node = (0..NODES).find(|&node| machine_with_macs_of(&nodes[node]) == at);
        let node = node.unwrap();
        let opened = self.fleet.commit(&name(node), |record, gate| {
            let request = BootRequest {
                port: gate.node.macs[0],
                firmware: Firmware::Bios,
                has_loader: true,
                target: None,
            };
            (record.firmware_asked(gate, request, || Some(gate.now.to_string()))).ok()?;
            let image = record.window()?.image.clone();
            record.delivered(&image, Delivery::Kernel, gate.now);
            record.delivered(&image, Delivery::Initrd, gate.now);
            record.window().map(|window| window.token.clone())
        });
        let machine = &mut self.machines[at];
        machine.bios.start(!ill || machine.boots.is_multiple_of(2));
        (machine.boots, machine.ill) = (machine.boots + 1, ill);
        machine.doing = match (opened.flatten(), machine.system) {
            (Some(token), _) => {
                self.tokens[at] = token;
                Doing::Netbooting(node)
            }
            (None, Some(_)) => Doing::Running,
            (None, None) => Doing::Starting,
        };
    }

    fn ask_to_erase(&mut self, at: usize, node: usize) {
        if self
            .record(node)
            .window()
            .is_some_and(|window| window.diskless)
        {
            return self.end_window(at, node);
        }
        let (token, said) = (&self.tokens[at], Identity::new([mac(at)], [""]));
        let answer = self.fleet.commit(&name(node), |record, gate| {
            let answer = record.erase(gate, token, "vda", said);
            answer.inspect_err(|_| drop(record.give_up(token, "refused", gate.now)))
        });
        match answer {
            None => {}
            Some(Err(_)) => self.machines[at].doing = Doing::Starting,
            Some(Ok(())) => {
                let asked = self.consents[node].erase == Some(at);
                assert!(
                    asked || self.is_rolled_out(node, at),
                    "unasked erase of {at}"
                );
                self.assert_is_given_up(at, node);
                (self.machines[at].doing, self.machines[at].system) = (Doing::Writing(node), None);
                self.erases += 1;
            }
        }
    }

    fn end_window(&mut self, at: usize, node: usize) {
        let (token, key) = (&self.tokens[at], self.fleet.now.as_second());
        let is_rescue = self.record(node).one_off().is_some();
        let ended = self.fleet.commit(&name(node), |record, gate| {
            record.issue_key(token, credential(key), gate.now)?;
            record.finish(token, gate.now)
        });
        let machine = &mut self.machines[at];
        match ended {
            None => {}
            Some(Ok(())) if !is_rescue => {
                (machine.doing, machine.system) = (Doing::Running, Some((node, key)));
                self.consents[node].erase = None;
            }
            Some(_) => machine.doing = Doing::Starting,
        }
    }

    fn sign_in(&mut self, at: usize, goes_wrong: bool) {
        let machine = self.machines[at];
        let (node, key) = machine.system.unwrap();
        let (key, boot) = (credential(key), format!("{at}-{}", machine.boots));
        let cleared = self.cleared.contains(&name(node));
        let mut kexec = None;
        let action = self.fleet.commit(&name(node), |record, gate| {
            let wanted = record.hello(&key, gate.node, &boot, gate.now).ok()?;
            let may = cleared && gate.allow(record, Act::Restart(&Workload::Idle)).is_ok();
            let token = || Some(gate.now.to_string());
            if let Some(errand) = may.then(|| record.hand_out_kexec(gate, &boot, None, token)).flatten() {
                let result = match errand {
                    _ if goes_wrong => "no-kexec broken",
                    KexecErrand::Fetch(_) => "fetched",
                    _ => {
                        kexec = Some(record.window().map(|window| window.token.clone()));
                        return record.rollout_progress()?.action.clone();
                    }
                };
                let said = format!("{} {result}", record.rollout_progress()?.attempt);
                record.reported_action(&key, &said, gate.now).unwrap();
                return None;
            }
            let action = may.then(|| record.hand_out_action(&boot)).flatten();
            if let Some(NodeAction::Update { .. }) = action {
                let result = if goes_wrong { "failed broken" } else { "done" };
                let said = format!("{} {result}", record.rollout_progress()?.attempt);
                record.reported_action(&key, &said, gate.now).unwrap();
            } else if action.is_none() && wanted {
                let (status, mac) = (u8::from(machine.ill), mac(at));
                let body = format!(
                    "boot {boot}\ncpus 1\nmemory_kib 1\nkernel k\nnic eth0 {mac}\ncheck well {status}"
                );
                let (report, breaker) = (Report::parse(&Fields(&body)).unwrap(), &mut DrainBreaker::default());
                (record.reported(&key, gate.node, report, true, breaker, gate.now)).unwrap();
            }
            action
        });
        self.machines[at].kexecs &= action.is_none();
        if let Some(action) = action.flatten() {
            let seat = self.seats[node];
            assert!(
                !seat.has_job && !seat.is_open(),
                "{} may get a job",
                name(node)
            );
            assert!(!self.is_protected(node));
            if !matches!(action, NodeAction::Update { .. }) {
                self.machines[at].doing = Doing::Starting;
            }
            if let Some(token) = kexec {
                let machine = &mut self.machines[at];
                (machine.boots, machine.ill, machine.kexecs) =
                    (machine.boots + 1, false, token.is_none());
                machine.doing = token
                    .as_ref()
                    .map_or(Doing::Running, |_| Doing::Netbooting(node));
                self.tokens[at] = token.unwrap_or_default();
            }
        }
    }

    /// The node's manager takes the next step of its order. The daemon may die before it notes
    /// that.
    pub fn manage(&mut self, node: usize, batch_answers: bool, dies: bool) {
        let jobs = self.workload(node, batch_answers);
        self.fleet.commit(&name(node), |record, gate| {
            if record.kexec_is_overdue(gate.node, jiff::Timestamp::UNIX_EPOCH, gate.now) {
                record.end_overdue_kexec(gate, &jobs);
            }
        });
        let Some(order) = self.record(node).power().cloned() else {
            return;
        };
        let (id, step, name) = (order.id, order.steps[0], name(node));
        let at = machine_at_manager_of(&self.fleet.cluster.nodes()[node]).unwrap();
        let is_off = self.machines[at].doing == Doing::Nothing;
        let (jobs, found) = (
            self.workload(node, batch_answers),
            Identity::new([mac(at)], [""]),
        );
        let allowed = match step {
            PowerStep::Off if is_off => Ok(()),
            PowerStep::On if !is_off => Ok(()),
            _ => self.fleet.insist(&name, Withdrawal::Power, |record, gate| {
                record.begin_power_step(gate, id, step, &jobs, &found)
            }),
        };
        match step {
            PowerStep::Off if allowed.is_ok() && !is_off => self.cut(at, node),
            PowerStep::On if allowed.is_ok() && is_off => {
                assert!(!self.consents[node].stays_off, "{name} was to stay off");
                self.machines[at].doing = Doing::Starting;
            }
            _ => {}
        }
        if dies {
            return self.kill();
        }
        let _ = self.fleet.insist(&name, Withdrawal::Power, |record, gate| {
            match &allowed {
                Ok(()) => record.took_power_step(id, step, gate.now),
                Err(why) => record.power_failed(id, &why.to_string()),
            }
            Ok::<_, ()>(())
        });
    }

    fn cut(&mut self, at: usize, node: usize) {
        let asked = self.consents[node]
            .stop
            .take_if(|(machine, _)| *machine == at);
        assert!(
            asked.is_some()
                || self.machines[at].kexecs
                || self.is_rolled_out(node, at)
                || self.gets_bios(node, at),
            "unasked stop of {at}"
        );
        self.assert_is_given_up(at, node);
        let is_forced = asked.is_some_and(|(_, force)| force);
        let machine = &mut self.machines[at];
        if let Doing::Writing(writer) = std::mem::replace(&mut machine.doing, Doing::Nothing) {
            // Without its window, it could no longer have finished.
            assert!(
                is_forced || self.record(writer).window().is_none(),
                "an installer was cut off"
            );
        }
        if let Some((owner, _)) = self.machines[at].system {
            let had_job = std::mem::take(&mut self.seats[owner].has_job);
            assert!(!had_job || is_forced || owner != node, "a job was killed");
        }
        self.stops += 1;
    }

    fn is_rolled_out(&self, node: usize, at: usize) -> bool {
        let mut steps = self.rollouts.iter().flat_map(|one| one.changes_to_come());
        steps.any(|step| {
            step.node == name(node)
                && matches!(&step.change, Change::Netboot { order, .. } if order.macs == [mac(at)])
        })
    }

    fn gets_bios(&self, node: usize, at: usize) -> bool {
        let record = self.record(node);
        record.rollout_stage() == RolloutStage::Changing
            && (record.bios_order()).is_some_and(|order| order.change.macs == [mac(at)])
    }

    /// The machine is acted on in the name of `node`.
    fn assert_is_given_up(&self, at: usize, node: usize) {
        assert!(!self.is_protected(node));
        let Some((owner, key)) = self.machines[at].system.filter(|one| one.0 != node) else {
            return;
        };
        let installed = self.record(owner).installed().cloned();
        if installed.is_some_and(|system| system.key_hash == key.to_string()) {
            let named =
                self.consents[owner].gave_up || self.record(owner).rollout_progress().is_some();
            assert!(
                named && !self.is_protected(owner),
                "{at} is {}",
                name(owner)
            );
        }
    }

    fn is_protected(&self, node: usize) -> bool {
        self.fleet
            .read(&name(node), |_, node| node.settings.protected)
            == Some(true)
    }
}

fn credential(key: i64) -> crate::lifecycle::Credential {
    crate::lifecycle::Credential::new(key.to_string(), crate::inventory::Channel::Tls)
}
