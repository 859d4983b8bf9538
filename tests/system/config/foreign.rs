//! Trees in Red Hat's shape that we did not build.

use testkit::head::Head;

use super::{Running, site};

fn rocky(settings: &str) -> String {
    site(settings).replace("{release: bookworm}", "{release: '9', imported: true}")
}

#[test]
fn kernel_arguments_reach_whichever_loader_the_tree_has() {
    let head = Head::serving(&rocky("kernel_args: [old=1]"));
    let node = Running::install(&head);
    node.sh("mkdir -p /etc/default; echo 'GRUB_CMDLINE_LINUX=\"rd.lvm.lv=a/b old=1\"' >/etc/default/grub");
    assert_eq!(
        node.change_to(&rocky("kernel_args: ['new=a;b']")),
        "update-grub"
    );
    assert_eq!(
        node.sh(". /etc/default/grub; printf %s \"$GRUB_CMDLINE_LINUX\""),
        r"rd.lvm.lv=a/b new=a\;b"
    );
    node.record("grubby");
    assert_eq!(
        node.change_to(&rocky("kernel_args: [last]")),
        "grubby --update-kernel=ALL --remove-args=new=a;b\ngrubby --update-kernel=ALL --args=last"
    );
    assert_eq!(node.status(), "reboot: kernel_args");
}

#[test]
fn selinux_is_told_once_of_homes_on_nfs() {
    let head = Head::serving(&rocky("timezone: Etc/UTC"));
    let node = Running::install(&head);
    node.record("setsebool");
    node.sh("ln -s /bin/true /run/bin/selinuxenabled");
    let mounts = |point| {
        rocky(&format!(
            "mounts: {{{point}: {{from: 'a:/b', options: [noauto]}}}}"
        ))
    };
    let calls = ["/srv/home", "/srv/users"].map(|point| node.change_to(&mounts(point)));
    assert_eq!(
        calls.map(|calls| calls.contains("setsebool -P use_nfs_home_dirs 1")),
        [true, false]
    );
}

#[test]
fn sssd_keeps_the_mode_that_its_unit_sets_and_an_sshd_without_include_asks_it_for_keys() {
    let inventory = site("timezone: Etc/UTC") + "users: {ada: {uid: 5000}}\n";
    let head = Head::serving(&inventory);
    let node = Running::install(&head);
    let edit = "chmod g+r /etc/sssd/sssd.conf";
    node.sh(edit);
    node.reboot();
    assert_eq!(node.sh("stat -c %a /etc/sssd/sssd.conf"), "600");
    node.sh(&format!(
        "{edit}; units=/usr/lib/systemd/system; mount -t tmpfs none $units
        echo 'ExecStartPre=+-/bin/chmod -f -R g+r /etc/sssd' >$units/sssd.service
        echo 'UsePAM yes' >/etc/ssh/sshd_config"
    ));
    node.reboot();
    assert_eq!(node.sh("stat -c %a /etc/sssd/sssd.conf"), "640");
    node.sh("grep -q '^AuthorizedKeysCommand ' /etc/ssh/sshd_config");
}
