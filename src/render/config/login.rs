//! PAM's rules for who may log in: members of `login_groups`, and users who have a job there.

use std::iter::once;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Configuration, File, Kind, Platform, Source, lines};
use crate::inventory::{BatchKind, Cluster, Node, Role};

const SSHD: &str = "/etc/pam.d/sshd";
const CONSOLE: &str = "/etc/pam.d/login";

/// The PAM module that knows whose jobs run on `node`, and its package, if it needs one.
pub(super) fn module(cluster: &Cluster, node: &Node) -> Option<(&'static str, &'static str)> {
    let batch = cluster.site.batch.as_ref()?;
    let debian = Platform::of(cluster, node) == Platform::Debian;
    (batch.policy.login_needs_job && node.runs_jobs()).then_some(match batch.kind {
        BatchKind::Slurm if debian => ("pam_slurm_adopt", "libpam-slurm-adopt"),
        BatchKind::Slurm => ("pam_slurm_adopt", "slurm-pam_slurm"),
        BatchKind::Torque => ("pam_pbssimpleauth", "torque-pam"),
    })
}

/// What the profile spells out. Like [`add`], it comes after the site's own `files`, which must
/// not take the rules away.
pub fn add_declared(config: &mut Configuration, source: &Source) {
    if let Some(groups) = &source.node.settings.config.login_groups {
        admit_only(config, groups);
    }
}

pub fn add(config: &mut Configuration, source: &Source) {
    let settings = &source.node.settings;
    if let Some((module, _)) = module(source.cluster, source.node) {
        require_job(config, module);
    }
    let is_server = matches!(settings.role, Role::Storage | Role::Service);
    match &settings.config.login_groups {
        Some(groups) => admit_only(config, groups),
        None if is_server && source.cluster.site.directory.is_some() => admit_only(config, &[]),
        None => {}
    }
}

fn require_job(config: &mut Configuration, module: &str) {
    // Root comes first, so that a broken module does not lock the admin out. A node that lacks the
    // module refuses all others.
    let rules = format!(
        "account sufficient pam_succeed_if.so quiet uid eq 0\n\
         account [success=done new_authtok_reqd=done default=ignore] {module}.so\n\
         account required pam_deny.so\n"
    );
    // A site's own file may have the module already, with rules of its own around it.
    edit(pam_file(config, SSHD), |text| match uses(text, module) {
        true => Vec::from(text),
        false => [text, rules.as_bytes()].concat(),
    });
    use_pam(config);
}

/// Accounts in the node's own `/etc/passwd` are left as they are.
fn admit_only(config: &mut Configuration, groups: &[String]) {
    let tests = groups.iter();
    let tests = tests.map(|group| format!("pam_succeed_if.so quiet user ingroup [{group}]"));
    let tests = Vec::from_iter(once("pam_localuser.so".into()).chain(tests));
    let mut rules = String::new();
    // Red Hat's account rules end early for a uid below 1000, before lines that are added to them.
    for stack in ["account", "session"] {
        let skips = (1..=tests.len()).rev();
        let admit = |(test, skip)| format!("{stack} [success={skip} default=ignore] {test}");
        rules += &lines(tests.iter().zip(skips).map(admit));
        rules += &format!("{stack} requisite pam_deny.so\n");
    }
    // A skip is no success, and a site's own file may have no other session rule.
    rules += "session optional pam_permit.so\n";
    for path in [SSHD, CONSOLE] {
        edit(pam_file(config, path), |text| {
            [rules.as_bytes(), text].concat()
        });
    }
    use_pam(config);
}

/// The site's own file, or our lines at the end of the distribution's.
fn pam_file<'a>(config: &'a mut Configuration, path: &str) -> &'a mut File {
    let file = config.files.entry(path.into());
    file.or_insert_with(|| File::of_kind(Kind::Tail, ""))
}

/// Distributions turn it on, but in a site's own file it is off by default.
fn use_pam(config: &mut Configuration) {
    let own = config.files.get_mut("/etc/ssh/sshd_config");
    let Some(own) = own.filter(|own| own.kind != Kind::Head) else {
        return;
    };
    edit(own, |text| {
        let settings = String::from_utf8_lossy(text).to_lowercase();
        let mut settings = settings
            .lines()
            .map(|line| line.replace([' ', '\t', '='], ""));
        let first = settings.find(|line| line.starts_with("usepam"));
        match first.is_some_and(|line| line.starts_with("usepamyes")) {
            true => Vec::from(text),
            // With PAM, sshd would start to ask for passwords in this other way.
            false => [b"UsePAM yes\nChallengeResponseAuthentication no\n", text].concat(),
        }
    });
}

fn uses(rules: &[u8], module: &str) -> bool {
    let rules = String::from_utf8_lossy(rules);
    (rules.lines()).any(|rule| {
        rule.split('#')
            .next()
            .is_some_and(|rule| rule.contains(module))
    })
}

/// `change` is given whole lines, those of a `secret` too.
fn edit(file: &mut File, change: impl FnOnce(&[u8]) -> Vec<u8>) {
    let mut text = match file.kind {
        Kind::Base64 => BASE64_STANDARD.decode(&file.text).unwrap_or_default(),
        _ => file.text.clone().into_bytes(),
    };
    text.extend(text.last().filter(|&&last| last != b'\n').map(|_| b'\n'));
    file.text = match file.kind {
        Kind::Base64 => BASE64_STANDARD.encode(change(&text)),
        _ => String::from_utf8_lossy(&change(&text)).into_owned(),
    };
}
