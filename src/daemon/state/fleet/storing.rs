//! Between the records and the disk. A change that cannot be written is undone, so that nothing is
//! shown or acted on that a restart would forget. Only a withdrawal of consent stands all the same.

use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};
use tokio::task::block_in_place;

use super::ticket::Ticket;
use super::{Fleet, Known};
use crate::lifecycle::{Gate, Ledger, Record, Records};
use crate::store::{Withdrawal, WriteObserver};

/// Why a change did not happen.
#[derive(Debug, thiserror::Error)]
pub enum Failure<E> {
    #[error("it has left the inventory")]
    Gone,
    #[error("{0}")]
    Refused(E),
    #[error("{0:#}")]
    Unstored(anyhow::Error),
}

impl Fleet {
    /// A ticket for the changes from now on, which [`Self::saved`] then waits for.
    pub fn ticket(&self) -> Ticket {
        self.lock().ticket.clone()
    }

    /// Waits until the changes since `ticket` was taken are on disk. After an error, some of them
    /// may stand.
    pub async fn saved(&self, ticket: Ticket) -> Result<()> {
        self.saved_up_to(ticket, self.store.serial()).await
    }

    async fn saved_up_to(&self, ticket: Ticket, serial: u64) -> Result<()> {
        self.store.saved_up_to(serial).await?;
        ensure!(
            serial <= ticket.0.load(Ordering::SeqCst),
            "the state database could not be written just then; try again"
        );
        Ok(())
    }

    /// Changes a record at once. The future then waits for the disk, so many changes share a write.
    pub fn commit<'a, T, E, F>(
        &'a self,
        name: &str,
        change: F,
    ) -> impl Future<Output = Result<T, Failure<E>>> + use<'a, T, E, F>
    where
        F: FnOnce(&mut Record, &Gate) -> Result<T, E>,
    {
        let known = &mut *self.lock();
        let result = self.change(known, name, change);
        let (ticket, serial) = (known.ticket.clone(), self.store.serial());
        async move {
            let result = result.ok_or(Failure::Gone)?.map_err(Failure::Refused)?;
            let saved = self.saved_up_to(ticket, serial).await;
            saved.map(|()| result).map_err(Failure::Unstored)
        }
    }

    /// Like [`Self::commit`], for a change that must hold on a full disk too. Of it, a restart then
    /// keeps the `withdrawal`.
    pub async fn insist<T, E>(
        &self,
        name: &str,
        withdrawal: fn(String) -> Withdrawal,
        change: impl Fn(&mut Record, &Gate) -> Result<T, E>,
    ) -> Result<T, Failure<E>> {
        let error = match self.commit(name, &change).await {
            Err(Failure::Unstored(error)) => error,
            result => return result,
        };
        block_in_place(|| {
            let (known, view) = (&mut *self.lock(), self.view());
            let node = view.cluster.node(name).ok_or(Failure::Gone)?;
            let (cluster, now) = (&*view.cluster, known.clock.now);
            let gated = |record: &mut Record, ledger: &Ledger| {
                change(
                    record,
                    &Gate {
                        cluster,
                        node,
                        ledger,
                        now,
                    },
                )
            };
            let mut trial = known.ledger.record(name);
            let result = gated(&mut trial, &known.ledger).map_err(Failure::Refused)?;
            if trial == known.ledger.record(name) {
                return Ok(result);
            }
            let done = self.assume(known, name, withdrawal(name.into()), gated);
            (done.or(Err(Failure::Unstored(error)))?).map_err(Failure::Refused)
        })
    }

    /// Makes sure that the armings which [`Self::switch`] ended stay so, whatever is applied next.
    pub async fn keep_disarmed(&self, names: &[String], ticket: Ticket) {
        if self.saved(ticket).await.is_err() {
            for name in names {
                // Failing this, the next start judges them by the stored inventory.
                let _ = block_in_place(|| self.withdraw(Withdrawal::Arming(name.clone())));
            }
        }
    }

    /// Applies a withdrawal to its record, and has it kept until the database has that.
    pub(super) fn withdraw(&self, withdrawal: Withdrawal) -> Result<()> {
        let Some(name) = withdrawal.node() else {
            return Ok(());
        };
        let known = &mut *self.lock();
        let now = known.clock.now;
        self.assume(known, name, withdrawal.clone(), |record, _| {
            withdrawal.apply(record, now)
        })
    }

    /// Notes the withdrawal, and makes a change that no failed write undoes.
    fn assume<T>(
        &self,
        known: &mut Known,
        name: &str,
        withdrawal: Withdrawal,
        change: impl Fn(&mut Record, &Ledger) -> T,
    ) -> Result<T> {
        self.withdrawals.note(withdrawal.clone(), u64::MAX)?;
        let (result, changed) = known.ledger.assume(name, change);
        self.queue(known, name, changed);
        self.store.set_record(name, &known.ledger.record(name));
        self.withdrawals.note(withdrawal, self.store.serial())?;
        Ok(result)
    }
}

impl WriteObserver for Fleet {
    fn stored(&self, records: &Records, serial: u64) {
        if !records.is_empty() {
            self.lock().ledger.stored(records);
        }
        let _ = self.withdrawals.settle(|_, from| from <= serial);
    }

    fn undo(&self, saved: u64) {
        let known = &mut *self.lock();
        let Ticket(undone_above) = std::mem::take(&mut known.ticket);
        undone_above.store(saved, Ordering::SeqCst);
        for name in known.ledger.undo() {
            (self.store).set_record_lazily(&name, &known.ledger.records()[&name]);
        }
    }
}
