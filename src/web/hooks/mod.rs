//! Telling the site's own programs of changes of state. Each hook has a bounded queue and makes one
//! call at a time, so a slow one delays only itself.

mod call;

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use super::wire::{HookCall, StateChange};
use crate::inventory::{Hook, Site};
use crate::nodeset::fold;
use crate::text::counted;

/// How many changes may wait for one hook. Past this the oldest are dropped.
const QUEUE_LIMIT: usize = 100_000;
/// The most changes in one call, so that the longest names still fit in an environment variable.
const CHANGES_PER_CALL: usize = 500;

/// The running hooks, by name.
#[derive(Default)]
pub struct Hooks(Mutex<BTreeMap<String, (Arc<Runner>, AbortHandle)>>);

#[derive(Default)]
struct Runner {
    work: Mutex<Work>,
    wake: Notify,
}

#[derive(Default)]
struct Work {
    /// The hook, with the cluster's name.
    hook: Option<(Hook, String)>,
    queue: VecDeque<StateChange>,
    /// Changes in the call that is under way.
    in_call: usize,
    counts: HookCounts,
    /// Why the last call failed, if it did.
    failure: Option<String>,
    /// Changes were dropped since the queue was last empty.
    behind: bool,
}

/// One hook's failed calls and dropped changes, for `/metrics`.
#[derive(Clone, Copy, Default)]
pub struct HookCounts {
    pub failures: u64,
    pub dropped: u64,
}

impl Hooks {
    /// Queues changes for the hooks that want them, and never waits. Also starts and stops hooks as
    /// the inventory changes.
    pub fn notify(&self, site: &Site, changes: Vec<StateChange>) {
        let mut runners = self.0.lock();
        for (_, (_, task)) in runners.extract_if(.., |name, _| !site.hooks.contains_key(name)) {
            task.abort();
        }
        for (name, hook) in &site.hooks {
            let (runner, _) = runners.entry(name.clone()).or_insert_with(|| {
                let runner = Arc::<Runner>::default();
                let task = tokio::spawn(runner.clone().run(name.clone()));
                (runner, task.abort_handle())
            });
            let wanted = changes.iter().filter(|change| {
                hook.states.is_empty() || hook.states.iter().any(|state| state == change.to.name())
            });
            let mut work = runner.work.lock();
            work.hook = Some((hook.clone(), site.name.clone()));
            work.add(wanted.cloned());
            runner.wake.notify_one();
        }
    }

    /// For each hook, how many changes it has yet to be told of.
    pub fn backlogs(&self) -> Vec<(String, usize)> {
        let runners = self.0.lock();
        Vec::from_iter(runners.iter().map(|(name, (runner, _))| {
            let work = runner.work.lock();
            (name.clone(), work.queue.len() + work.in_call)
        }))
    }

    pub fn counts(&self) -> Vec<(String, HookCounts)> {
        let runners = self.0.lock();
        let runners = runners.iter();
        Vec::from_iter(runners.map(|(name, (runner, _))| (name.clone(), runner.work.lock().counts)))
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (name, (runner, _)) in self.0.lock().iter() {
            let work = runner.work.lock();
            let behind = work
                .behind
                .then_some("it is so slow that changes are dropped");
            let faults = work.failure.as_deref().into_iter().chain(behind);
            warnings.extend(faults.map(|fault| format!("hook `{name}`: {fault}")));
        }
        warnings
    }
}

impl Runner {
    async fn run(self: Arc<Self>, name: String) {
        loop {
            let next = self.work.lock().next_call();
            let Some((hook, call)) = next else {
                self.wake.notified().await;
                continue;
            };
            let failure = call::make(&hook, &call).await.err().map(|error| {
                let changes = counted(call.changes.len(), "change");
                format!("it was not told of {changes}: {error:#}")
            });
            let mut work = self.work.lock();
            if let Some(failure) = &failure {
                work.counts.failures += 1;
                tracing::warn!("hook `{name}`: {failure}");
            }
            (work.failure, work.in_call) = (failure, 0);
        }
    }
}

impl Work {
    fn add(&mut self, changes: impl Iterator<Item = StateChange>) {
        self.queue.extend(changes);
        let excess = self.queue.len().saturating_sub(QUEUE_LIMIT);
        self.queue.drain(..excess);
        self.counts.dropped += excess as u64;
        self.behind = (self.behind || excess > 0) && !self.queue.is_empty();
    }

    /// The oldest change, and with it those to the same state that overtake none of their node's.
    fn next_call(&mut self) -> Option<(Hook, HookCall)> {
        let state = self.queue.front()?.to;
        let (hook, cluster) = self.hook.clone()?;
        let (mut changes, mut left, mut met) = (Vec::new(), Vec::new(), HashSet::new());
        while changes.len() < CHANGES_PER_CALL
            && left.len() < 10 * CHANGES_PER_CALL
            && let Some(change) = self.queue.pop_front()
        {
            match met.insert(change.node.clone()) && change.to == state {
                true => changes.push(change),
                false => left.push(change),
            }
        }
        for change in left.into_iter().rev() {
            self.queue.push_front(change);
        }
        self.in_call = changes.len();
        let nodes = fold(changes.iter().map(|change| change.node.as_str()));
        let verb = if changes.len() == 1 { "is" } else { "are" };
        let mut text = format!("{cluster}: {nodes} {verb} now {}", state.name());
        let causes = BTreeSet::from_iter(changes.iter().filter_map(|it| it.cause.as_deref()));
        if !causes.is_empty() {
            text += &format!(" ({})", Vec::from_iter(causes).join(", "));
        }
        let call = HookCall {
            cluster,
            state,
            nodes,
            text,
            changes,
        };
        Some((hook, call))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::inventory::HookAction;
    use crate::lifecycle::State::{self, Failed, Ready};

    fn work(changes: impl IntoIterator<Item = (usize, State)>) -> Work {
        let hook = Hook {
            action: HookAction::Command("true".into()),
            states: Vec::new(),
            timeout: Default::default(),
        };
        let mut work = Work {
            hook: Some((hook, "four".into())),
            ..Work::default()
        };
        work.add(changes.into_iter().map(|(number, to)| StateChange {
            time: Default::default(),
            node: format!("n{number}"),
            from: State::Armed,
            to,
            cause: None,
            reason: None,
        }));
        work
    }

    #[test]
    fn nodes_share_a_call_and_each_keeps_its_order() {
        let mut work = work([(1, Ready), (2, Failed), (3, Ready), (2, Ready)]);
        let texts = Vec::from_iter(std::iter::from_fn(|| Some(work.next_call()?.1.text)));
        let wanted = [
            "four: n[1,3] are now ready",
            "four: n2 is now failed",
            "four: n2 is now ready",
        ];
        assert_eq!(texts, wanted);
    }

    #[test]
    fn a_hook_that_falls_behind_loses_the_oldest_changes_and_says_so() {
        let mut work = work((0..QUEUE_LIMIT + 7).map(|number| (number, Failed)));
        assert_eq!((work.counts.dropped, work.behind), (7, true));
        assert_eq!(work.next_call().unwrap().1.nodes, "n[7-506]");
    }
}
