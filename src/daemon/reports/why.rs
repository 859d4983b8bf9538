//! `why`: a node's diagnosis, with the lines that support it.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use crate::api::{Diagnosis, Quote};
use crate::daemon::netboot::InstallerLogs;
use crate::daemon::state::{Fleet, Judged, PowerReadings, Selector, Transfers, UnknownClients};
use crate::hardware::Hardware;
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{Cause, ManagerSays, Phase, Record, State};
use crate::store::Store;
use crate::text::{counted, printable};

const TIMELINE_LINES: usize = 3;
const INSTALLER_LINES: usize = 8;
const CONSOLE_LINES: usize = 10;
const EVENT_LINES: usize = 5;
const UNKNOWN_CLIENT_LINES: usize = 3;

/// Finds where a node stopped, and gathers the evidence.
pub struct Diagnoser {
    pub fleet: Arc<Fleet>,
    pub store: Arc<Store>,
    pub selector: Arc<Selector>,
    pub installer_logs: Arc<InstallerLogs>,
    pub hardware: Arc<Hardware>,
    pub readings: Arc<PowerReadings>,
    pub unknown_clients: Arc<UnknownClients>,
    pub transfers: Arc<Transfers>,
}

impl Diagnoser {
    /// Diagnoses one node from what is known now, and asks no manager. This blocks.
    pub fn why(&self, name: &str) -> Result<Diagnosis> {
        let view = self.fleet.view();
        let (cluster, node) = (&*view.cluster, self.selector.select_one(&view, name)?);
        let (record, seen) = self.selector.record_and_batch(node);
        let peers = self
            .fleet
            .peers(cluster, &self.unknown_clients.netbooting(cluster));
        let (reading, now) = (self.readings.fresh(node, &record), Timestamp::now());
        let judged = Judged::new(cluster, node, &record, &seen, now);
        let progress = self.transfers.of(&node.name, &record);
        let evidence = judged.evidence(node, &record, &peers, reading.as_ref(), progress.as_ref());
        let (state, fault) = (judged.state, evidence.fault());
        let cause = fault.as_ref().map(|fault| fault.cause);
        let suspicion = evidence.suspicion().filter(|_| state.is_under_way());
        let (summary, likely) = match (fault, suspicion) {
            (Some(fault), _) => (fault.text, Some(fault.cause)),
            (None, Some(hint)) => (
                format!("nothing is overdue yet; if it stays so: {}", hint.text),
                Some(hint.cause),
            ),
            (None, None) => at_rest(node, &record, state),
        };
        let (advice, mut commands) = likely.map(|one| one.advice(cluster, node)).unzip();
        if state == State::Declared && likely.is_none() && !node.settings.protected {
            commands = Some(vec![format!("provision install {}", node.name)]);
        }
        if let Some((entry, commands)) = record.one_off().zip(commands.as_mut()) {
            // Whoever wants a rescue does not want the disk erased.
            let again = format!("provision boot --once {} ", entry.name);
            for command in commands {
                *command = command.replace("provision install ", &again);
            }
        }
        let mut quotes = Vec::new();
        if let Some(likely) = likely {
            quotes = self.quotes(cluster, node, &record, likely)?;
            let there = seen.nodes.as_ref().and_then(|all| all.get(&node.name));
            if (Cause::BatchUnreachable..=Cause::Drained).contains(&likely) {
                let state = there.map(|there| match &there.reason {
                    Some(reason) => format!("{}: {reason}", there.state),
                    None => there.state.clone(),
                });
                let lines = state.iter().chain(&seen.faults);
                quotes.extend(lines.map(|text| quote("batch", None, text)));
            }
        }
        quotes.extend(progress.map(|progress| {
            let peers = progress.peers.map(|count| counted(count, "peer"));
            let peers = peers.map_or("it is in no swarm".into(), |it| format!("it has {it}"));
            quote("image", None, &format!("{}; {peers}", progress.transfer))
        }));
        let step = record.last_success().map(String::from);
        Ok(Diagnosis {
            node: node.name.clone(),
            time: now,
            state,
            cause,
            summary,
            since: step.is_some().then_some(record.since()),
            step,
            expected: record.expected().map(String::from),
            advice: advice.map(String::from),
            commands: commands.unwrap_or_default(),
            evidence: quotes,
        })
    }

    /// Adds the end of the manager's own log, whose times are by the manager's clock.
    pub async fn quote_events(&self, diagnosis: &mut Diagnosis) {
        let view = self.fleet.view();
        let node = view.cluster.node(&diagnosis.node);
        let Some(node) = node.filter(|_| diagnosis.cause.is_some_and(may_be_the_machine)) else {
            return;
        };
        let reading = self.readings.fresh(node, &self.fleet.record(&node.name));
        let is_silent = reading.is_some_and(|one| matches!(one.says, ManagerSays::Nothing(_)));
        let Some(machine) = self
            .hardware
            .machine(&view.cluster, node)
            .ok()
            .filter(|_| !is_silent)
        else {
            return;
        };
        let lines = machine.events(EVENT_LINES).await;
        let lines = lines.map(|events| Vec::from_iter(events.iter().map(ToString::to_string)));
        let lines = lines.unwrap_or_else(|error| vec![format!("cannot be read: {error:#}")]);
        (diagnosis.evidence).extend(lines.iter().map(|text| quote("events", None, text)));
    }

    fn quotes(
        &self,
        cluster: &Cluster,
        node: &Node,
        record: &Record,
        cause: Cause,
    ) -> Result<Vec<Quote>> {
        let mut quotes = Vec::new();
        let timeline = self.store.database.timeline(&node.name)?;
        if cause < Cause::LowMemory || cause == Cause::ReportsStopped {
            let lines = last(&timeline, TIMELINE_LINES).iter();
            quotes.extend(lines.map(|entry| quote("timeline", Some(entry.at), &entry.text)));
        }
        if (Cause::NeverCalledHome..=Cause::InstallLoop).contains(&cause) {
            // What an earlier install logged would mislead.
            let log = self
                .installer_logs
                .files
                .read(&node.name, record.armed_at())?;
            let lines = last(&log, INSTALLER_LINES).iter();
            quotes.extend(lines.map(|(at, text)| quote("installer", Some(*at), text)));
        }
        if may_be_the_machine(cause) {
            let log = self.hardware.consoles.read(&node.name, None)?;
            let lines = last(&log, CONSOLE_LINES).iter();
            quotes.extend(lines.map(|(at, text)| quote("console", Some(*at), text)));
        }
        if cause == Cause::NeverHeard {
            let mut clients = self.unknown_clients.netbooting(cluster);
            clients.retain(|one| one.last_seen >= record.since());
            quotes.extend(last(&clients, UNKNOWN_CLIENT_LINES).iter().map(|one| {
                let text = format!("the undeclared MAC {} asked to boot", one.mac);
                quote("dhcp", Some(one.last_seen), &text)
            }));
        }
        quotes.extend(self.readings.fresh(node, record).map(|reading| {
            let text = match &reading.says {
                ManagerSays::On => "the power is on",
                ManagerSays::Off => "the power is off",
                ManagerSays::Nothing(why) => why.as_str(),
            };
            quote("manager", Some(reading.asked), text)
        }));
        Ok(quotes)
    }
}

/// Whether its console or its manager's log may explain it.
fn may_be_the_machine(cause: Cause) -> bool {
    use Cause::*;
    matches!(
        cause,
        BeingReplaced | NotStarted | PoweredOff | NeverHeard | OldSystem
    ) || matches!(
        cause,
        NothingFetched | NoConfigRequest | KernelNotFetched | InitrdNotFetched | NeverCalledHome
    ) || matches!(
        cause,
        ImageStuck | InstallerQuiet | InstallerFailed | InstallLoop | NeverCameBack
    ) || (NoReport..=ProbeFailed).contains(&cause)
        || cause == ReportsStopped
}

/// How things stand with a node that has no fault and is not on its way.
fn at_rest(node: &Node, record: &Record, state: State) -> (String, Option<Cause>) {
    let text = match state {
        State::Unmanaged => "it is not ours to boot, and only gets its address and name from us",
        _ if record.phase() != Phase::Declared => "nothing is wrong",
        _ if node.macs.is_empty() => return (Cause::NoMac.title().into(), Some(Cause::NoMac)),
        _ => record.reason().unwrap_or("no install was asked for"),
    };
    (text.to_owned(), None)
}

fn quote(source: &str, time: Option<Timestamp>, text: &str) -> Quote {
    Quote {
        source: source.to_owned(),
        time,
        text: printable(text, 300),
    }
}

fn last<T>(all: &[T], count: usize) -> &[T] {
    &all[all.len().saturating_sub(count)..]
}
