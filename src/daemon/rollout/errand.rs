//! What a rollout has a node's own agent do. The agent runs whatever answers its hello.

use std::time::Duration;

use crate::daemon::Daemon;
use crate::lifecycle::{Act, Errand, Gate, Record, Workload};
use crate::render::shell_word;

/// How long a pass's word holds that a node has no jobs.
const CLEARANCE: Duration = Duration::from_secs(30);

impl Daemon {
    /// The script for a node that has just signed in, if it has an errand that is safe now.
    pub(in crate::daemon) fn errand_script(
        &self,
        record: &mut Record,
        gate: &Gate,
        boot: &str,
    ) -> Option<String> {
        let (cluster, node) = (gate.cluster, gate.node);
        record.errand()?;
        let seen = *self.rollouts.cleared.lock().get(&node.name)?;
        if seen.elapsed() > CLEARANCE || gate.allow(record, Act::Restart(&Workload::Idle)).is_err()
        {
            return None;
        }
        let errand = record.send_on_errand(boot)?;
        let mut variables = vec![("ATTEMPT", record.turn.as_ref()?.attempt.to_string())];
        let script = match errand {
            Errand::Update { back_to_kernel } => {
                let head = cluster.network_of(node.address)?.head?;
                variables.push(("HEAD", head.to_string()));
                variables.push(("BACK_TO_KERNEL", back_to_kernel.unwrap_or_default()));
                include_str!("../../../templates/node/update.sh")
            }
            _ => include_str!("../../../templates/node/reboot.sh"),
        };
        let assign = |(name, value): (&str, String)| format!("{name}={}\n", shell_word(&value));
        Some(String::from_iter(variables.into_iter().map(assign)) + script)
    }
}
