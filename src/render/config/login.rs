//! PAM's rules for who may log in: members of `login_groups`, and users who have a job there.

use std::iter::once;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Configuration, File, Kind, Source, lines};
use crate::inventory::Role;
use crate::render::packages::{job_login_module, uses_directory};

const SSHD: &str = "/etc/pam.d/sshd";
const CONSOLE: &str = "/etc/pam.d/login";
const LOCAL_USER: &str = "pam_localuser.so";

/// Adds the rules that the profile spells out. Like [`add`], it comes after the site's own `files`,
/// which must not take the rules away.
pub fn add_declared(config: &mut Configuration, source: &Source) {
    if let Some(groups) = &source.node.settings.config.login_groups {
        admit_only(config, groups);
    }
}

/// Adds every rule for the node.
pub fn add(config: &mut Configuration, source: &Source) {
    let settings = &source.node.settings;
    if let Some(module) = job_login_module(source.cluster, source.node) {
        require_job(
            config,
            module.name,
            uses_directory(source.cluster, source.node),
        );
    }
    let is_server = matches!(settings.role, Role::Storage | Role::Service);
    match &settings.config.login_groups {
        Some(groups) => admit_only(config, groups),
        None if is_server && source.cluster.site.directory.is_some() => admit_only(config, &[]),
        None => {}
    }
}

/// Admits only root and those who have a job here, and with `spare_local` the node's own accounts.
/// Without the directory, those are the users whom the rule is for.
fn require_job(config: &mut Configuration, module: &str, spare_local: bool) {
    // A site's own file may have the module already, with rules of its own around it.
    let mut has_module = false;
    edit(pam_file(config, SSHD), |text| {
        has_module = uses(text, module);
        Vec::from(text)
    });
    if !has_module {
        // Root comes first, so that a broken module does not lock the admin out. A node that lacks
        // the module refuses all others.
        let mut tests = vec!["pam_succeed_if.so quiet uid eq 0".into()];
        tests.extend(spare_local.then(|| LOCAL_USER.into()));
        tests.push(format!("{module}.so"));
        require_any(pam_file(config, SSHD), &tests);
    }
    use_pam(config);
}

/// Admits only the members of `groups`, and the accounts in the node's own `/etc/passwd`.
fn admit_only(config: &mut Configuration, groups: &[String]) {
    let tests = groups.iter();
    let tests = tests.map(|group| format!("pam_succeed_if.so quiet user ingroup [{group}]"));
    let tests = Vec::from_iter(once(LOCAL_USER.into()).chain(tests));
    for path in [SSHD, CONSOLE] {
        require_any(pam_file(config, path), &tests);
    }
    use_pam(config);
}

/// Lets only a user who passes one of `tests` go on to the file's other rules. Ours come first, since
/// those may end early: Red Hat's do for any uid below 1000.
fn require_any(file: &mut File, tests: &[String]) {
    let skips = (1..=tests.len()).rev();
    let admit = |(test, skip)| format!("account [success={skip} default=ignore] {test}");
    let mut rules = lines(tests.iter().zip(skips).map(admit));
    rules += "account requisite pam_deny.so\n";
    let is_whole = file.kind != Kind::Head;
    edit(file, |text| {
        // PAM falls back on `other` only where there is no rule, and a skip alone admits nobody.
        if is_whole && !uses(text, "account") {
            rules += "account include other\n";
        }
        [rules.as_bytes(), text].concat()
    });
}

/// The site's own file, or our lines at the start of the distribution's.
fn pam_file<'a>(config: &'a mut Configuration, path: &str) -> &'a mut File {
    let file = config.files.entry(path.into());
    let file = file.or_insert_with(|| File::of_kind(Kind::Head, ""));
    if file.kind == Kind::Tail {
        file.kind = Kind::Head;
    }
    file
}

/// Turns PAM on in a site's own `sshd_config`, where it is off by default.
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

/// Changes a file's text. `change` is given whole lines, those of a `secret` too.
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
