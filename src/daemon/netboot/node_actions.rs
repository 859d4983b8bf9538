//! What a rollout has a node's own agent do. The agent runs whatever answers its hello.

use std::collections::HashSet;
use std::io::Cursor;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::documents::Documents;
use crate::daemon::state::{BiosReadings, Fleet, JobPoll, Jobs, Rollouts, View};
use crate::inventory::{Cluster, Node};
use crate::lifecycle::{Act, Gate, KexecErrand, NodeAction, Record, Window};
use crate::render::{Disclosure, Document, shell_word};
use crate::stall;
use crate::trust::random_secret;

/// How long a hello waits for the batch system. Its action is otherwise left for the next.
const JOBS_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a node whose turn is near is left without an answer. An agent gives up after 30 s.
const HOLD: Duration = Duration::from_secs(15);

const UPDATE: &str = include_str!("../../../templates/node/update.sh");
const REBOOT: &str = include_str!("../../../templates/node/reboot.sh");
const KEXEC: &str = concat!(
    include_str!("../../../templates/node/http.sh"),
    include_str!("../../../templates/node/kexec.sh"),
    include_str!("../../../templates/node/kexec-errand.sh"),
);

/// Hands out updates and reboots, to nodes that are drained and idle at that moment.
pub struct NodeActions {
    pub fleet: Arc<Fleet>,
    pub rollouts: Arc<Rollouts>,
    pub job_poll: Arc<JobPoll>,
    pub bios: Arc<BiosReadings>,
    pub documents: Arc<Documents>,
}

/// What is known of a node that may have an action due, just before it signs in.
pub struct Outlook {
    jobs: Arc<Jobs>,
    /// Why no kexec will do, if none will.
    for_firmware: Option<&'static str>,
}

/// An action that a node's record has as handed out.
pub struct Errand {
    attempt: i64,
    task: Task,
}

enum Task {
    Update { back_to_kernel: Option<String> },
    Reboot,
    Kexec(KexecErrand, Option<Window>),
}

impl NodeActions {
    /// `None` unless the node may have an action due.
    pub async fn outlook(&self, cluster: &Cluster, node: &Node) -> Option<Outlook> {
        self.rollouts.cleared.lock().get(&node.name)?;
        let jobs = self.job_poll.since(cluster, Instant::now());
        Some(Outlook {
            jobs: tokio::time::timeout(JOBS_TIMEOUT, jobs).await.ok()?,
            for_firmware: self.bios.why_firmware_must_run(cluster, node),
        })
    }

    /// The errand for a node that has just signed in, if it has an action that is safe now.
    pub fn hand_out(
        &self,
        record: &mut Record,
        gate: &Gate,
        outlook: &Outlook,
        boot: &str,
    ) -> Option<Errand> {
        let (cluster, node) = (gate.cluster, gate.node);
        record.action()?;
        let jobs = &outlook.jobs.of(cluster, node, record);
        if !self.rollouts.is_cleared(&node.name) || gate.allow(record, Act::Restart(jobs)).is_err()
        {
            return None;
        }
        let task = match record.hand_out_kexec(gate, boot, outlook.for_firmware, random_secret) {
            Some(errand) => Task::Kexec(errand, record.window().cloned()),
            None => match record.hand_out_action(boot)? {
                NodeAction::Update { back_to_kernel } => Task::Update { back_to_kernel },
                _ => Task::Reboot,
            },
        };
        let attempt = record.rollout_progress()?.attempt;
        Some(Errand { attempt, task })
    }

    /// The script that does an errand.
    pub fn script(&self, view: &View, node: &Node, errand: Errand) -> Option<String> {
        let mut variables = vec![("ATTEMPT", errand.attempt.to_string())];
        let script = match errand.task {
            Task::Update { back_to_kernel } => {
                let head = view.cluster.network_of(node.address)?.head?;
                variables.push(("HEAD", head.to_string()));
                variables.push(("BACK_TO_KERNEL", back_to_kernel.unwrap_or_default()));
                UPDATE
            }
            Task::Reboot => REBOOT,
            Task::Kexec(errand, window) => {
                variables.extend(self.kexec_variables(view, node, errand, window)?);
                KEXEC
            }
        };
        let assign = |(name, value): (&str, String)| format!("{name}={}\n", shell_word(&value));
        Some(String::from_iter(variables.into_iter().map(assign)) + script)
    }

    fn kexec_variables(
        &self,
        view: &View,
        node: &Node,
        errand: KexecErrand,
        window: Option<Window>,
    ) -> Option<Vec<(&'static str, String)>> {
        Some(match errand {
            KexecErrand::OwnKernel => {
                (self.fleet).log_event(&node.name, "its system is to start by kexec".into());
                vec![("TASK", "own-kernel".into())]
            }
            KexecErrand::Fetch(image) => {
                let head = view.cluster.protocol_url(node)?;
                let url = format!("{head}/images/{image}");
                vec![("TASK", "fetch".into()), ("IMAGE_URL", url)]
            }
            KexecErrand::Netboot => {
                let (document, masked) = (Document::Kexec, Disclosure::Masked);
                let line = || (self.documents).serve(view, node, window.as_ref(), document, masked);
                let line = stall::aside(line)?;
                let has_token = |word: &&str| word.starts_with("provision.url=");
                let (secret, open): (Vec<_>, Vec<_>) = line.split_whitespace().partition(has_token);
                vec![
                    ("TASK", "netboot".into()),
                    ("ARGUMENTS", open.join(" ")),
                    ("SECRET_ARCHIVE", archive_of_arguments(secret.join(" "))?),
                ]
            }
        })
    }

    /// A listener for the passes from now on, if the node's turn in a rollout is near.
    pub fn on_call(&self, name: &str) -> Option<watch::Receiver<HashSet<String>>> {
        let on_call = &self.rollouts.on_call;
        let is_on_call = on_call.borrow().contains(name);
        is_on_call.then(|| on_call.subscribe())
    }

    /// Whether its agent would be given something to do if it signed in now.
    fn has_errand(&self, name: &str) -> bool {
        use NodeAction::{Netboot, Reboot, Update};
        let is_agents = |record: &Record| {
            matches!(
                record.action(),
                Some(Update { .. } | Reboot { .. } | Netboot { .. })
            )
        };
        self.rollouts.is_cleared(name)
            && (self.fleet).read(|all| all.get(name).is_some_and(|it| is_agents(it)))
    }

    /// The answer to a node that is on call and has no action yet. If there is no other `script` for
    /// it, that waits for its turn. Either way it soon asks again.
    pub async fn keep_near(
        &self,
        name: &str,
        mut passes: watch::Receiver<HashSet<String>>,
        script: String,
    ) -> String {
        const WORK: &str = r#""${ROOT:-}"/run/provision"#;
        if !script.is_empty() {
            return format!("echo {} >{WORK}/soon\n{script}", HOLD.as_secs());
        }
        let turn = async { while passes.changed().await.is_ok() && !self.has_errand(name) {} };
        let _ = tokio::time::timeout(HOLD, turn).await;
        format!("echo 0 >{WORK}/soon\nrm {WORK}/fields\n")
    }
}

/// An addition to an initrd, with the file from which the netboot takes further arguments. It is
/// written for `printf %b`.
fn archive_of_arguments(arguments: String) -> Option<String> {
    let file = cpio::NewcBuilder::new("kexec-arguments").mode(0o100_600);
    let files = [(file, Cursor::new(arguments + "\n"))];
    let archive = cpio::write_cpio(files.into_iter(), Vec::new()).ok()?;
    Some(
        archive
            .iter()
            .map(|byte| format!("\\0{byte:03o}"))
            .collect(),
    )
}
