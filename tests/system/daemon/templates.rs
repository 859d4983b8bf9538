//! `render`, and a site's own templates.

use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, HEAD_URL};

use super::has;

fn overriding(name: &str, text: &str) -> Head {
    let head = Head::stopped(&format!(
        "{SITE}  n01: {{vars: {{room: a}}}}\ntemplates: templates/\n"
    ));
    head.write(&format!("templates/{name}.tera"), text);
    head
}

#[test]
fn render_lists_and_prints_without_a_daemon_or_an_image() {
    let head = Head::stopped(&SITE.replace(
        "cpus: 1",
        "kernel_args: [\"ds=nocloud;s=http://x/?a=1&b=2\"]",
    ));
    std::fs::remove_dir_all(head.path("state")).unwrap();
    let names = head.run("render n01");
    let loaders = names.lines().filter(|name| name.contains("pxe"));
    let files =
        loaders.map(|name| format!("--- {name}\n{}", head.run(&format!("render n01 {name}"))));
    insta::assert_snapshot!(names.clone() + &files.collect::<String>());
    has(
        &head.messages("render n01 kickstart", 1),
        "is served no `kickstart`",
    );
}

#[test]
fn check_names_the_node_the_template_and_the_missing_value() {
    let head = overriding("ipxe", "#!ipxe\necho {{ vars.room }}\n");
    let messages = head.messages("check", 1);
    for part in ["n[02-03]", "`ipxe`", "room"] {
        has(&messages, part);
    }
    has(&head.messages("serve", 1), "n[02-03]");
}

#[test]
fn a_failure_found_only_at_request_time_is_a_5xx_that_status_explains() {
    let head = Head::serving(&SITE.replace("{env: ROOT_HASH}", "{file: hash}"));
    head.write("hash", ROOT);
    head.run("install n01 --yes");
    let n01 = Blade::new(&head.nodes, 1);
    let window = n01.netboot().unwrap();
    std::fs::remove_file(head.path("hash")).unwrap();
    assert_eq!(n01.as_root(&format!("{window}/secrets"), None).0, 503);
    head.reaches(
        "n01",
        "booting",
        "cannot serve `secrets`: cannot read the secret file",
    );
}

const ROOT: &str = "$6$salt$hash\r\n";

#[test]
fn an_override_can_build_on_ours_and_changes_only_on_apply() {
    let mut head = overriding(
        "ipxe-local",
        "{% include \"builtin/ipxe-local\" %}# first\r\n",
    );
    head.start();
    head.write("templates/ipxe-local.tera", "# second");
    head.restart();
    let script = || {
        Blade::new(&head.nodes, 1)
            .as_user(&format!("{HEAD_URL}/boot/ipxe"), None)
            .1
    };
    assert!(script().starts_with("#!ipxe\n") && script().ends_with("# first\n"));
    head.run("apply");
    assert_eq!(script(), "# second");
}

#[test]
fn a_misnamed_override_is_pointed_out() {
    let messages = overriding("ipex", "#!ipxe").messages("check", 0);
    has(&messages, "`ipex` replaces none of ours");
}
