//! The model's admins. What the head acknowledges to one becomes a consent, until it is taken back.

use super::machines::{machine_at_manager_of, machine_with_macs_of};
use super::model::{Model, name};
use crate::lifecycle::{Gate, OnceProposal, OneOff, Order, PowerStep, Proposal, Record};
use crate::store::Withdrawal;

#[derive(Clone, Copy, Debug)]
pub enum Command {
    /// The admin is shown an install or a one-off boot, and is asked.
    Propose {
        once: bool,
        power: bool,
    },
    /// Says yes, to whichever node it was.
    Agree,
    Cancel,
    Power(&'static [PowerStep]),
    Replace,
}

pub enum Question {
    Install(Proposal),
    Once(OnceProposal),
}

/// What the admins have allowed in one node's name. Machines are as the inventory had them then.
#[derive(Clone, Copy, Default)]
pub struct Consent {
    pub erase: Option<usize>,
    /// The machine that may be stopped, and whether that was forced.
    pub stop: Option<(usize, bool)>,
    pub stays_off: bool,
    /// The machine that has its system may go to another node.
    pub gave_up: bool,
    /// The stop is that of an arming.
    starts: bool,
}

/// An open question, and what a yes would allow.
pub type Prompt = (usize, Question, Consent);

impl Model<'_> {
    pub fn command(&mut self, admin: usize, node: usize, command: Command, force: bool) {
        let (name, declared) = (name(node), &self.fleet.cluster.nodes()[node]);
        match command {
            Command::Propose { once, power } => {
                self.prompts[admin] = self.propose(node, once, power)
            }
            Command::Agree => self.agree(admin, force),
            Command::Cancel => {
                let was_armed = self.record(node).is_armed();
                let cancel = |record: &mut Record, gate: &Gate| record.command_cancel(gate, force);
                let done = match was_armed {
                    true => self.fleet.insist(&name, Withdrawal::Arming, cancel).is_ok(),
                    false => self.fleet.commit(&name, cancel).is_some(),
                };
                if done {
                    self.consents[node].disarm();
                }
            }
            Command::Power(steps) => {
                let jobs = self.workload(node, true);
                let done = self.fleet.insist(&name, Withdrawal::Power, |record, gate| {
                    record.command_power(gate, steps, &jobs, force)
                });
                if done.is_ok() {
                    let at = machine_at_manager_of(declared).filter(|_| steps[0] == PowerStep::Off);
                    let consent = &mut self.consents[node];
                    (consent.stop, consent.starts) = (at.map(|at| (at, force)), false);
                    consent.stays_off = steps == [PowerStep::Off];
                }
            }
            Command::Replace => {
                if let Some(Ok(_)) = self.fleet.commit(&name, Record::command_replace) {
                    self.consents[node].disarm();
                    self.consents[node].gave_up = true;
                }
            }
        }
    }

    fn propose(&self, at: usize, once: bool, power: bool) -> Option<Prompt> {
        let (cluster, node) = (self.fleet.cluster, &self.fleet.cluster.nodes()[at]);
        let power = cluster.slot_of(node).filter(|_| power);
        let consent = Consent {
            erase: (!once).then(|| machine_with_macs_of(node)),
            stop: power
                .as_ref()
                .and(machine_at_manager_of(node))
                .map(|at| (at, false)),
            ..Consent::default()
        };
        let question = match once {
            true => Question::Once(OnceProposal {
                node: name(at),
                macs: node.macs.clone(),
                entry: OneOff {
                    name: "rescue".into(),
                    image: "old".into(),
                    program: None,
                },
                power,
            }),
            false => Question::Install(Proposal {
                node: name(at),
                order: Order::new(cluster, node).ok()?,
                makes_local: false,
                undrained: false,
                power,
                image: "old".into(),
                snapshots: Default::default(),
            }),
        };
        Some((at, question, consent))
    }

    fn agree(&mut self, admin: usize, force: bool) {
        let Some((node, question, allowed)) = self.prompts[admin].take() else {
            return;
        };
        self.seats[node].drained_by_us = true;
        let jobs = &self.workload(node, true);
        let armed = self
            .fleet
            .commit(&name(node), |record, gate| match &question {
                Question::Install(one) => {
                    record.agree_to_install(gate, one, jobs, force, &|_| false)
                }
                Question::Once(one) => record.agree_to_boot_once(gate, one, jobs, force),
            });
        if armed == Some(Ok(())) {
            let consent = &mut self.consents[node];
            consent.disarm();
            consent.erase = allowed.erase;
            consent.gave_up |= allowed.erase.is_some();
            if let Some((at, _)) = allowed.stop {
                (consent.stop, consent.starts, consent.stays_off) =
                    (Some((at, force)), true, false);
            }
        }
    }
}

impl Consent {
    fn disarm(&mut self) {
        self.erase = None;
        self.stop.take_if(|_| self.starts);
    }
}
