//! From merged keys to [`Settings`], with the rules that hold between them.

use super::loader;
use super::values::{distinct, duration, secret, texts};
use crate::inventory::format::Value;
use crate::inventory::report::Reporter;
use crate::inventory::{Boot, Installer, Limits, Role, Settings, Site};

pub fn resolve(merged: &Value, site: &Site, report: &mut Reporter) -> Settings {
    let role: Role = merged.parsed("role").unwrap_or_default();
    let mut settings = Settings {
        system: merged.parsed("system"),
        boot: merged.parsed("boot").unwrap_or_default(),
        firmware: loader::firmware(merged, site, report),
        bios: super::bios::resolve(merged, report),
        role,
        protected: merged.parsed("protected").unwrap_or(role != Role::Compute),
        ignores_tpm: merged.parsed("tpm") == Some(false),
        kexec: merged.parsed("kexec") == Some(true),
        cpus: merged.parsed("cpus"),
        memory: merged.parsed("memory"),
        features: distinct(merged.list("features")),
        packages: distinct(merged.list("packages")),
        kernel_args: merged.list("kernel_args"),
        admin_keys: distinct(merged.list("admin_keys")),
        root_password_hash: secret(merged, "root_password_hash"),
        answers: merged.parsed("answers"),
        pre: merged.list("pre").into_iter().reduce(one_after_the_other),
        post: merged.list("post").into_iter().reduce(one_after_the_other),
        checks: texts(merged, "checks"),
        probes: texts(merged, "probes"),
        vars: texts(merged, "vars"),
        limits: merged.get("limits").map(limits).unwrap_or_default(),
        ..Settings::default()
    };
    super::storage::resolve(merged, &mut settings, report);
    super::hardware::resolve(merged, site, &mut settings, report);
    super::config::resolve(merged, site, &mut settings, report);
    super::directory::check_login_groups(merged, site, report);
    super::low_ports::refuse(merged, &mut settings, report);
    let system = settings
        .system
        .as_ref()
        .and_then(|name| site.systems.get(name));
    if settings.boot == Boot::Memory
        && system.is_some_and(|system| !matches!(system.installer, Installer::Image(_)))
    {
        report.clash(
            merged.span_of("boot"),
            merged.span_of("system"),
            "only an image can run from memory, and this system has an installer",
            "use a system with `installer: image`, or `boot: disk`",
        );
    }
    if let Some(system) = system {
        super::installers::check_settings(merged, &settings, system, report);
        super::storage::check_installer(merged, system, report);
    }
    settings
}

fn one_after_the_other(mut script: String, next: String) -> String {
    if !script.ends_with('\n') {
        script.push('\n');
    }
    script + &next
}

fn limits(value: &Value) -> Limits {
    let usual = Limits::default();
    Limits {
        attempts: value.parsed("attempts").unwrap_or(usual.attempts),
        armed: duration(value, "armed").unwrap_or(usual.armed),
        boot: duration(value, "boot").unwrap_or(usual.boot),
        install: duration(value, "install").unwrap_or(usual.install),
        reboot: duration(value, "reboot").unwrap_or(usual.reboot),
        kexec: duration(value, "kexec").unwrap_or(usual.kexec),
        check: duration(value, "check").unwrap_or(usual.check),
        silence: duration(value, "silence").unwrap_or(usual.silence),
        recheck: duration(value, "recheck").unwrap_or(usual.recheck),
    }
}
