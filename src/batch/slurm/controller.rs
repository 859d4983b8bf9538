//! Asking the live controller what its nodes must match.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Slurm;
use crate::inventory::Controller;

/// Before 23.11, slurmd loads these only when it starts.
const PLUGINS: [&str; 4] = [
    "ProctrackType",
    "TaskPlugin",
    "GresTypes",
    "JobAcctGatherType",
];
/// A test launch would run the prolog for a made-up job and never the epilog, and has no namespace
/// to join.
const FOR_REAL_JOBS: [&str; 3] = ["Prolog", "JobContainerType", "NamespaceType"];

impl Slurm {
    pub(super) async fn ask_controller(&self, known: Option<&Controller>) -> Result<Controller> {
        let shown = self.run(&["scontrol", "show", "config"]).await?;
        let mut found = parse_controller(&shown).context("cannot read `scontrol show config`")?;
        match known.filter(|known| (&known.user, known.uid) == (&found.user, found.uid)) {
            Some(known) => found.gid = known.gid,
            None => found.gid = self.gid_of(&found).await.unwrap_or(found.gid),
        }
        Ok(found)
    }

    /// Slurm compares only the uid, so a prefix that does not allow this costs nothing.
    async fn gid_of(&self, controller: &Controller) -> Option<u32> {
        let words = ["getent", "passwd", &controller.user];
        let entry = self.run_unprivileged(&words, "").await.ok()?;
        let mut ids = entry.split(':').skip(2).map(|id| id.parse().ok());
        (ids.next()? == Some(controller.uid)).then(|| ids.next())??
    }
}

/// Reads `scontrol show config`. That has no gid, so the uid stands in for it.
pub fn parse_controller(shown: &str) -> Result<Controller> {
    let values = |wanted: &str| {
        let pairs = shown.lines().filter_map(|line| line.split_once('='));
        // A site may have several prologs, which are then numbered.
        let found = pairs.filter(|(key, _)| key.trim().split('[').next() == Some(wanted));
        let values = found.map(|(_, value)| value.trim());
        Vec::from_iter(values.filter(|it| !["", "(null)"].contains(it) && !it.ends_with("/none")))
    };
    let value = |wanted: &str| values(wanted).first().copied();
    let version = value("SLURM_VERSION").filter(|version| is_plain(version, ""));
    let account = value("SlurmUser").and_then(|user| user.strip_suffix(')')?.split_once('('));
    let (user, uid) = account.context("it has no SlurmUser")?;
    let uid = uid.parse().context("its SlurmUser has no uid")?;
    ensure!(
        is_plain(user, "") && !user.starts_with(['-', '+']),
        "its SlurmUser is not a plain name"
    );
    let beside = |key| Path::new(value(key)?).parent()?.to_str();
    let folders = [
        value("SlurmdSpoolDir"),
        beside("SlurmdLogFile"),
        beside("SlurmdPidFile"),
    ];
    let folders = folders.into_iter().flatten();
    let folders = folders.filter(|folder| folder.starts_with('/') && is_plain(folder, "/%@"));
    let plugins = PLUGINS.iter().filter_map(|key| {
        let chosen = value(key).filter(|it| is_plain(it, "/,:"));
        Some(format!("{key}={}", chosen?))
    });
    let prologs = ["Prolog", "TaskProlog"].into_iter().flat_map(values);
    let prologs = prologs.filter(|path| path.starts_with('/') && is_plain(path, "/*?"));
    Ok(Controller {
        version: version.context("it has no SLURM_VERSION")?.into(),
        user: user.into(),
        uid,
        gid: uid,
        folders: Vec::from_iter(BTreeSet::from_iter(folders.map(String::from))),
        plugins: Vec::from_iter(plugins).join(" "),
        prologs: prologs.map(String::from).collect(),
        needs_real_job: FOR_REAL_JOBS.iter().any(|key| value(key).is_some()),
    })
}

/// Whether `text` is a short word that has no special character but those in `more`.
fn is_plain(text: &str, more: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._+-".contains(c) || more.contains(c);
    (1..=255).contains(&text.len()) && text.chars().all(allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SHOWN: &str = include_str!("../../../fuzz/seeds/controller/config");

    #[test]
    fn the_account_folders_and_plugins_are_read() {
        let controller = parse_controller(SHOWN).unwrap();
        assert_eq!((&*controller.user, controller.uid), ("slurm", 202));
        assert_eq!(controller.version, "24.11.5");
        let folders = ["/run", "/var/log/slurm", "/var/spool/n1/slurmd"];
        assert_eq!(controller.folders_of("n1"), folders);
        let plugins = "ProctrackType=proctrack/cgroup TaskPlugin=task/cgroup,task/affinity";
        assert_eq!(controller.plugins, plugins);
        assert_eq!(controller.prologs, ["/etc/slurm/prolog.d/*"]);
        assert!(controller.needs_real_job);
    }

    #[test]
    fn a_prolog_or_a_namespace_needs_a_real_job() {
        for (line, needs) in [
            ("JobContainerType = job_container/none", false),
            ("JobContainerType = job_container/tmpfs", true),
            ("NamespaceType = (null)", false),
            ("NamespaceType = namespace/linux", true),
            ("TaskProlog = /etc/slurm/task", false),
        ] {
            let shown = SHOWN.replace("Prolog[0]", "Epilog[0]") + line;
            assert_eq!(parse_controller(&shown).unwrap().needs_real_job, needs);
        }
    }

    #[test]
    fn nothing_that_a_shell_would_act_on_is_kept() {
        assert!(parse_controller(&SHOWN.replace("slurm(", "$x(")).is_err());
        let odd = parse_controller(&SHOWN.replace("/var/", "/a b/")).unwrap();
        assert_eq!(odd.folders, ["/run"]);
    }
}
