//! The script by which a node's job daemon gives its version, and proves that it can launch a task.

use super::shell_word;
use crate::inventory::{Cluster, Controller, Node, Role};

/// Shell that prints the launch fields of a report. Unless `is_due`, it only gives the version.
pub fn launch_script(
    cluster: &Cluster,
    node: &Node,
    controller: Option<&Controller>,
    is_due: bool,
) -> Option<String> {
    let batch = cluster.site.batch.as_ref();
    let batch = batch.filter(|_| node.settings.role == Role::Compute)?;
    let script = batch.kind.facts().daemon.launch_test?;
    let flag = |holds| String::from(if holds { "yes" } else { "" });
    let known = |value: &dyn Fn(&Controller) -> String| controller.map(value).unwrap_or_default();
    let variables = [
        ("LAUNCH_IS_DUE", flag(is_due)),
        ("LAUNCH_IS_WAIVED", flag(!batch.test_launch)),
        ("NODE_NAME", node.name.clone()),
        ("BATCH_USER", known(&|it| it.user.clone())),
        ("BATCH_UID", known(&|it| it.uid.to_string())),
        ("PLUGINS", known(&|it| it.plugins.clone())),
        ("PROLOGS", known(&|it| it.prologs.join(" "))),
        ("NEEDS_REAL_JOB", known(&|it| flag(it.needs_real_job))),
    ];
    let assign = |(name, value): (&str, String)| format!("{name}={}\n", shell_word(&value));
    Some(format!("(\n{}{script})\n", variables.map(assign).concat()))
}
