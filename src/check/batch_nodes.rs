//! What nodes would lack to take part in the batch system.

use crate::inventory::{Cluster, Diagnostics, Installer, Node, Role};
use crate::nodeset::fold;
use crate::render::{job_login_module, leaves_daemon_to_site, submit_client};

pub fn check(cluster: &Cluster, diagnostics: &mut Diagnostics) {
    let Some(batch) = &cluster.site.batch else {
        return;
    };
    let facts = batch.kind.facts();
    let those = |holds: &dyn Fn(&Node) -> bool| {
        let ours = cluster.nodes().iter().filter(|node| node.is_ours());
        let nodes = ours.filter(|node| cluster.system_of(node).is_some() && holds(node));
        let names = Vec::from_iter(nodes.map(|node| node.name.as_str()));
        (!names.is_empty()).then(|| fold(names))
    };
    if let Some(nodes) = those(&|node| leaves_daemon_to_site(cluster, node)) {
        let daemon = facts.daemon.name;
        diagnostics.warning(
            format!("no package brings {daemon} to {nodes}, whose install fails at its end unless `post` or your answer file does"),
            "name its packages in `batch.packages.compute`, or write `compute: []` there if you install it yourself",
        );
    }
    let cannot_submit = |node: &Node| {
        let is_left_out = facts.client.is_some() && batch.packages.login.is_none();
        is_left_out && node.settings.role == Role::Login && submit_client(cluster, node).is_none()
    };
    if let Some(nodes) = those(&cannot_submit) {
        diagnostics.warning(
            format!("{nodes} will have none of {}'s commands", facts.title),
            "name their packages in `batch.packages.login`, or write `login: []` there",
        );
    }
    let is_confined = |node: &Node| {
        let mut arguments = node.settings.kernel_args.iter();
        let system = cluster.system_of(node);
        job_login_module(cluster, node).is_some_and(|module| module.selinux_blocks_it)
            && system.is_some_and(|system| system.installer == Installer::Kickstart)
            && !arguments.any(|it| ["selinux=0", "enforcing=0"].contains(&it.as_str()))
    };
    if let Some(nodes) = those(&is_confined) {
        diagnostics.warning(
            format!("SELinux may keep sshd on {nodes} from finding a user's job, and `login: own-job` then refuses every user"),
            "add `enforcing=0` to their `kernel_args`, or load a policy for the PAM module in `post`",
        );
    }
}
