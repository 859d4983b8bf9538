//! The head takes a port below 1024 for root's, so no user may be given one.

use testkit::head::Head;

use super::{Running, site};
use crate::installers::assert_has;

const NAME: &str = "net.ipv4.ip_unprivileged_port_start";
const PATH: &str = "/proc/sys/net/ipv4/ip_unprivileged_port_start";

#[test]
fn a_setting_that_gives_users_low_ports_is_refused_in_any_spelling() {
    let head = Head::stopped("");
    let refused = [
        format!("sysctls: {{{NAME}: 0}}"),
        format!("sysctls: {{{NAME}: '01024'}}"),
        format!("sysctls: {{{NAME}: '0x50'}}"),
        "sysctls: {net/ipv4.ip_unprivileged_port_start: 1023}".into(),
        "sysctls: {net.ipv4.ip_local_port_range: 500 65000}".into(),
        format!("kernel_args: [sysctl.{NAME}=80]"),
        "kernel_args: sysctl/net/ipv4/ip-unprivileged-port-start=80".into(),
        format!("files: {{/etc/sysctl.d/zzz.conf: '-{NAME} = 0'}}"),
        format!("files: {{/etc/rc.local: {{text: 'echo 0 >{PATH}'}}}}"),
        format!("files: {{/etc/systemd/system/a.service: 'ExecStart=/sbin/sysctl -w {NAME}=0'}}"),
        format!("post: echo {NAME}=0 >>/etc/sysctl.conf"),
    ];
    for settings in refused {
        head.write("site.yaml", site(&settings));
        assert_has(&head.messages("check", 1), &["pass for root"]);
    }
    let harmless = format!(
        "sysctls: {{{NAME}: 2048, net.ipv4.ip_local_port_range: 2048 65000}}
post: podman create --sysctl {NAME}=0 web
files:
  /etc/sysctl.d/a.conf: '# {NAME}=0'
  /etc/containers/containers.conf: 'default_sysctls = [\"{NAME}=0\"]'"
    );
    head.write("site.yaml", site(&harmless));
    head.run("check");
}

#[test]
fn an_inventory_in_service_is_rendered_without_such_settings() {
    let settings = format!(
        "sysctls: {{{NAME}: 0, vm.swappiness: 1}}\nkernel_args: [quiet, sysctl.{NAME}=0]
files: {{/etc/sysctl.d/zzz.conf: '{NAME}=0'}}"
    );
    let head = Head::stopped(&site(&settings));
    let sources = provision::inventory::Sources::read(&head.path("site.yaml")).unwrap();
    let checked = provision::check::check(&sources, &head.path("state"));
    assert_eq!(checked.diagnostics.refusals().len(), 3);
    let (cluster, templates) = checked.site.unwrap();
    let subject = provision::render::Subject::preview(&cluster, &cluster.nodes()[0], None);
    let disclosure = provision::render::Disclosure::Placeholders;
    let config = subject.configuration(&templates, disclosure).unwrap();
    let script = config.script().text();
    assert_has(&script, &["vm.swappiness=1", "quiet"]);
    let mut lines = script
        .lines()
        .filter(|line| line.contains(&format!("{NAME}=0")));
    assert_has(lines.next().unwrap(), &["'# Left out"]);
    assert_eq!(lines.next(), None);
}

#[test]
fn a_node_takes_low_ports_from_users_whatever_gave_them() {
    let head = Head::serving(&site(""));
    let node = Running::install(&head);
    let lowest = || node.sh(&format!("cat {PATH}"));
    let open = format!("echo 0 >{PATH}");

    // At a boot. Only the network's settings belong to this namespace.
    node.sh(&format!(
        "echo 'net.ipv4.ip_unpriv*=0\n{NAME}=0' >/etc/sysctl.d/99-rootless.conf
        {open}; /usr/lib/systemd/systemd-sysctl --prefix=/net/ipv4/ip_unprivileged_port_start"
    ));
    assert_eq!(lowest(), "1024");

    node.sh(&format!(
        "{open}; echo 500 60999 >/proc/sys/net/ipv4/ip_local_port_range"
    ));
    node.sync();
    assert_eq!(lowest(), "1024");
    assert_has(&node.status(), &["reboot: low ports (ip_local_port_range"]);
    node.reboot();
    assert_eq!(node.status(), "current");

    // With a report that brings no configuration.
    head.write("report", head.run("render n01 report"));
    node.sh(&format!("{open}; sh {}", head.path("report").display()));
    assert_eq!(lowest(), "1024");
}
