//! `check` finds the one node of many that a template fails for.

use std::fs;
use std::process::Command;

const SITE: &str = r#"version: 1
cluster: {name: site, domain: site.test}
networks:
  boot: {subnet: 10.0.0.0/16, head: 10.0.0.1}
  fast: {subnet: 10.1.0.0/16}
templates: templates/
ldap: {upstream: ["ldap://127.0.0.1:3890"], tls: none, base: "dc=example,dc=org"}
repos:
  main: {type: deb, url: "http://127.0.0.1:9/debian"}
  tree: {type: rpm, url: "http://127.0.0.1:9/tree"}
images:
  base: {release: bookworm}
systems:
  debian: {installer: image, image: base, arch: x86_64, repos: [main]}
  old: {installer: kickstart, release: f12, arch: ppc64, loader: yaboot, repos: [tree]}
profiles:
  compute:
    system: debian
    interfaces: {ib0: {type: infiniband, address: "10.1.0.0+{n}"}}
nodes:
  "n[100-199]": {address: "10.0.0.0+{n}", mac: "02:00:00:00:00:00+{n}", rack: "{n}", profile: compute}
"#;

/// The errors of `check`, for the site with one edit and one template.
fn errors(edit: (&str, &str), name: &str, template: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("site.yaml"), SITE.replace(edit.0, edit.1)).unwrap();
    let file = path(&format!("templates/{name}.tera"));
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, template).unwrap();
    let mut check = Command::new(env!("CARGO_BIN_EXE_provision"));
    check.env("PROVISION_INVENTORY", path("site.yaml"));
    check.env("PROVISION_STATE", path("state"));
    let output = check.arg("check").output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(1), "{text}");
    let errors = text.lines().filter(|line| line.starts_with("error: for"));
    let errors = Vec::from_iter(errors).join("\n");
    if errors.is_empty() { text } else { errors }
}

#[track_caller]
fn assert_names_only(nodes: &str, errors: &str) {
    let start = format!("error: for {nodes}: ");
    let is_theirs = |line: &str| line.starts_with(&start);
    assert!(errors.lines().all(is_theirs), "{errors}");
}

fn failing_if(condition: &str) -> String {
    format!("{{% if {condition} %}}{{{{ vars.absent }}}}{{% endif %}}")
}

const UNEDITED: (&str, &str) = ("", "");

#[test]
fn a_sites_template_may_fail_for_one_node_by_any_of_its_values() {
    for condition in [
        "node.name == 'n177'",
        "node.fqdn == 'n177.site.test'",
        "node.address == '10.0.0.177'",
        "node.macs[0] == '02:00:00:00:00:b1'",
        "node.rack == 177",
        "node.interfaces[0].address == '10.1.0.177'",
        "boot.mac is ending_with(pat='b1')",
        "'n177' in boot.args | join(sep=' ')",
        "__tera_context['node']['name'] == 'n177'",
    ] {
        assert_names_only("n177", &errors(UNEDITED, "ipxe", &failing_if(condition)));
    }
}

#[test]
fn it_is_found_wherever_the_template_is_used() {
    let template = failing_if("node.name == 'n177'");
    let with = |setting| format!("system: debian\n    {setting}");
    let (file, own_answers) = (
        with("files: {/etc/own: {template: own}}"),
        "system: old\n    answers: own",
    );
    let answers = format!("{template}{{% include \"builtin/kickstart\" %}}");
    for (edit, name, template) in [
        // Ours include these, at a depth of one and of two.
        (UNEDITED, "node/probes.sh", &template),
        (UNEDITED, "apt-sources", &template),
        (UNEDITED, "ipxe-local", &template),
        (("system: debian", &*file), "own", &template),
        (("system: debian", own_answers), "own", &answers),
        (("system: debian", "system: old"), "ldap.conf", &template),
    ] {
        assert_names_only("n177", &errors(edit, name, template));
    }
}

#[test]
fn a_yaboot_config_of_the_sites_may_be_broken_for_one_node() {
    let template = "{% include \"builtin/yaboot\" %}{% if node.name == 'n177' %} = = {% endif %}";
    let errors = errors(("system: debian", "system: old"), "yaboot", template);
    assert_names_only("n177", &errors);
    assert!(errors.contains("yaboot would drop its config"), "{errors}");
}

#[test]
fn a_template_of_ours_that_fails_names_every_node_that_it_fails_for() {
    // A node's files are made outside a boot window, which this one needs.
    let overrides =
        "overrides:\n  \"n[150-159,177]\": {files: {/etc/own: {template: ipxe}}}\nnodes:";
    let errors = errors(("nodes:", overrides), "unused", "");
    assert_names_only("n[150-159,177]", &errors);
}
