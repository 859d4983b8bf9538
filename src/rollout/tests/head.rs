//! The model's head: real records on a disk that may be full, in a daemon that may die.

use std::cell::{Cell, RefCell};

use jiff::Timestamp;

use crate::inventory::{Cluster, Node};
use crate::lifecycle::{Gate, Ledger, Record, Records};
use crate::rollout::Nodes;
use crate::store::Withdrawal;

pub struct Fleet<'a> {
    pub cluster: &'a Cluster,
    pub now: Timestamp,
    pub ledger: RefCell<Ledger>,
    pub is_full: bool,
    /// How many more changes are made before the daemon dies.
    pub changes_left: Cell<usize>,
    disk: Records,
    withdrawals: Vec<Withdrawal>,
}

impl Nodes for Fleet<'_> {
    fn read<T>(&self, name: &str, reader: impl FnOnce(&Record, &Node) -> T) -> Option<T> {
        let record = self.ledger.borrow().record(name);
        Some(reader(&record, self.cluster.node(name)?))
    }

    fn change<T>(&self, name: &str, change: impl FnOnce(&mut Record, &Gate) -> T) -> Option<T> {
        self.changes_left
            .set(self.changes_left.get().checked_sub(1)?);
        let changed = self.ledger.borrow_mut().change(name, |record, ledger| {
            let gate = self.gate(name, ledger);
            // Time alone must not make the model's nodes fall silent.
            record.review(gate.cluster, gate.node, gate.now, gate.now);
            change(record, &gate)
        });
        Some(changed.0)
    }

    fn held(&self) -> Vec<String> {
        let ledger = self.ledger.borrow();
        let held = ledger
            .records()
            .iter()
            .filter(|one| one.1.rollout_stage().holds());
        held.map(|(name, _)| name.clone()).collect()
    }
}

impl<'a> Fleet<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            now: Timestamp::UNIX_EPOCH,
            ledger: RefCell::default(),
            is_full: false,
            changes_left: Cell::new(usize::MAX),
            disk: Records::new(),
            withdrawals: Vec::new(),
        }
    }

    fn gate<'b>(&'b self, name: &str, ledger: &'b Ledger) -> Gate<'b> {
        Gate {
            cluster: self.cluster,
            node: self.cluster.node(name).unwrap(),
            ledger,
            now: self.now,
        }
    }

    /// Returns whether the disk took the changes.
    pub fn write(&mut self) -> bool {
        let ledger = self.ledger.get_mut();
        if self.is_full {
            ledger.undo();
        } else {
            self.disk.clone_from(ledger.records());
            ledger.stored(&self.disk);
            self.withdrawals.clear();
        }
        !self.is_full
    }

    /// Changes a record and stores it. `None` if it could not be stored.
    pub fn commit<T>(
        &mut self,
        name: &str,
        change: impl FnOnce(&mut Record, &Gate) -> T,
    ) -> Option<T> {
        self.change(name, change).filter(|_| self.write())
    }

    pub fn insist<T, E>(
        &mut self,
        name: &str,
        withdrawal: fn(String) -> Withdrawal,
        change: impl Fn(&mut Record, &Gate) -> Result<T, E>,
    ) -> Result<T, E> {
        let result = self.change(name, &change).unwrap();
        if self.write() || result.is_err() {
            return result;
        }
        self.withdrawals.push(withdrawal(name.into()));
        let gated = |record: &mut Record, ledger: &Ledger| change(record, &self.gate(name, ledger));
        self.ledger.borrow_mut().assume(name, gated).0
    }

    /// The daemon starts from what is on disk.
    pub fn restart(&mut self) {
        let stored = serde_json::to_string(&self.disk).unwrap();
        let mut ledger = Ledger::new(serde_json::from_str(&stored).unwrap());
        for withdrawal in &self.withdrawals {
            let name = withdrawal.node().unwrap();
            ledger.assume(name, |record, _| withdrawal.apply(record, self.now));
        }
        self.ledger = RefCell::new(ledger);
    }
}
