//! The local scratch folder, and its purge.

use super::{Configuration, File, Source};
use crate::inventory::Init;

const PURGE: &str = "/etc/provision/purge-scratch";
const RULE: &str = "/etc/provision/scratch.conf";
const UNIT: &str = "/etc/systemd/system/provision-scratch";

/// What `stat -f` calls the file systems that are a node's own.
const LOCAL: &str = "ext2/ext3|xfs|btrfs|zfs|f2fs|tmpfs|overlayfs";

pub fn add(config: &mut Configuration, source: &Source) {
    config.set("LOCAL_FILESYSTEMS", LOCAL.replace('|', " "));
    let Some(scratch) = &source.node.settings.config.scratch else {
        return;
    };
    let path = &scratch.path;
    config.folders.insert(path.clone(), "1777");
    let Some(seconds) = scratch.purge else {
        return;
    };
    // Whatever the inventory says, a shared file system may be mounted there.
    let script = |purge: String| {
        let text =
            format!("#!/bin/sh\ncase $(stat -f -c %T {path}) in\n{LOCAL}) exec {purge} ;;\nesac\n");
        File::new(text).mode("755")
    };
    if source.family.init == Init::SysV {
        let hours = seconds.div_ceil(3600);
        let job = script(format!("/usr/sbin/tmpwatch -umc {hours} {path}"));
        config.add("/etc/cron.daily/provision-scratch", job);
        return config.run("crond", "cronie");
    }
    config.add(RULE, File::new(format!("e {path} - - - {seconds}s\n")));
    config.add(PURGE, script(format!("systemd-tmpfiles --clean {RULE}")));
    let service =
        format!("[Service]\nType=oneshot\nExecStart=/bin/sh {PURGE}\nIOSchedulingClass=idle\n");
    let timer =
        "[Timer]\nOnActiveSec=15min\nOnUnitActiveSec=1d\n\n[Install]\nWantedBy=timers.target\n";
    config.add(format!("{UNIT}.service"), File::new(service));
    config.add(format!("{UNIT}.timer"), File::new(timer));
    config.run("provision-scratch.timer", "systemd");
}
