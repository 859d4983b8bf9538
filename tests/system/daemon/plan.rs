//! What an edit would change.

use std::net::TcpListener;

use serde_json::{Value, json};
use testkit::head::{Head, ROOT_HASH, SITE};
use testkit::simulators::blade::Blade;

use super::has;

fn in_profile(site: &str, lines: &str) -> String {
    site.replace("    cpus: 1\n", &format!("    cpus: 1\n    {lines}\n"))
}

fn plan(head: &Head, site: &str) -> Value {
    head.write("site.yaml", site);
    serde_json::from_str(&head.run("plan --json")).unwrap()
}

fn diffs_of<'a>(plan: &'a Value, file: &str) -> Vec<&'a Value> {
    let diffs = plan["diffs"].as_array().unwrap().iter();
    diffs.filter(|diff| diff["file"] == file).collect()
}

#[test]
fn the_keys_for_slurms_hardware_are_named() {
    let head = Head::serving(SITE);
    let keys = "sockets: 1\n    threads: 1\n    gpus: 1\n    batch_attributes: {Weight: 2}";
    let planned = plan(&head, &in_profile(SITE, keys));
    let reason = &planned["edited"][0]["reason"];
    assert_eq!(reason, "batch_attributes, gpus, sockets, threads");
}

#[test]
fn diffs_fold_over_nodes_whose_own_names_and_addresses_differ() {
    // n1 begins n10, and 192.0.2.11 begins 192.0.2.110.
    let site = &SITE.replace("n[01-03]", "n[1-100]").replace("n03:", "n3:");
    let head = Head::serving(site);
    has(&head.run("plan"), "is already in service");
    head.write("site.yaml", format!("# A remark.\n{site}"));
    has(&head.run("plan"), "in nothing that a node is served");

    let edited = in_profile(site, "kernel_args: [quiet]") + "  n7: {kernel_args: [debug]}\n";
    let planned = plan(&head, &edited);
    let sizes = diffs_of(&planned, "ipxe")
        .into_iter()
        .map(|diff| diff["nodes"].as_array().unwrap().len());
    assert_eq!(Vec::from_iter(sizes), [99, 1]);
    assert!(diffs_of(&planned, "grub").is_empty());
    let text = head.run("plan");
    for part in [
        "ipxe of n[1-6,8-100]\n",
        "ip={address}:::255.255.255.0:{name}::none quiet",
        "ip=192.0.2.17:::255.255.255.0:n7::none debug",
        "edited       n[1-100]: kernel_args\n",
    ] {
        has(&text, part);
    }
    assert_eq!(head.run("plan n5").matches("ipxe of").count(), 1);

    head.write("site.yaml", site.replace("192.0.2.10+", "192.0.2.20+"));
    let text = head.run("plan");
    for part in [
        "/etc/hosts of n[1-100]\n",
        "  -{old address} {name}.cluster.test {name}\n  +{address} {name}.",
        "n1: 192.0.2.11 to 192.0.2.21\n",
        "readdressed  n[21-100]\n",
    ] {
        has(&text, part);
    }

    // No two nodes share this one.
    head.write(
        "templates/ipxe-local.tera",
        "#!ipxe\necho {{ node.name | upper }}\u{1b}\nexit\n",
    );
    let planned = plan(&head, &format!("templates: templates/\n{site}"));
    let diffs = diffs_of(&planned, "ipxe-local");
    assert_eq!(
        (diffs.len(), diffs[20]["nodes"].as_array().unwrap().len()),
        (21, 80)
    );
    has(&head.run("plan n50"), "+echo N50\\u{1b}\n");
}

#[test]
fn it_foretells_what_apply_then_does_and_changes_nothing_itself() {
    let head = Head::serving(SITE);
    head.run("install n[01-02] --yes");
    Blade::new(&head.nodes, 1).install();
    let group = |node: &str, reason: &str| json!([{"nodes": [node], "reason": reason}]);

    let planned = plan(&head, &in_profile(SITE, "kernel_args: [quiet]"));
    assert_eq!(planned["reboot"], group("n01", "kernel_args"));
    assert_eq!(
        [&planned["reinstall"], &planned["disarmed"]],
        [&json!([]); 2]
    );
    let planned = plan(&head, &in_profile(SITE, "sysctls: {vm.swappiness: 1}"));
    assert_eq!([&planned["reboot"], &planned["reinstall"]], [&json!([]); 2]);
    has(&planned["diffs"].to_string(), "+vm.swappiness");

    let planned = plan(&head, &format!("{SITE}  n01: {{address: 192.0.2.50}}\n"));
    assert_eq!(planned["reinstall"], group("n01", "address"));
    has(
        &head.messages("apply", 1),
        planned["refused"][0].as_str().unwrap(),
    );
    let _taken = head
        .network
        .run(|| TcpListener::bind("192.0.2.1:81").unwrap());
    let planned = plan(
        &head,
        &SITE.replace("services: {", "services: {syslog: {port: 81}, "),
    );
    assert_eq!(planned["sections"], json!(["services"]));
    has(&planned["refused"].to_string(), "192.0.2.1 port 81");

    let parts =
        "\n  \"n[01-02]\": {partitions: [{mount: swap, size: 1GiB}, {mount: /, size: rest}]}\n";
    let planned = plan(
        &head,
        &(SITE
            .replace("n[01-03]", "n[01-02,04]")
            .replace("\n  n03: {boot: memory}\n", parts)),
    );
    assert_eq!(
        [&planned["added"], &planned["removed"]],
        [&json!(["n04"]), &json!(["n03"])]
    );
    assert_eq!(planned["reinstall"], group("n01", "partitions"));
    assert_eq!(planned["disarmed"], group("n02", "its partitions changed"));
    assert_eq!(head.state("n02"), "armed");
    has(
        &head.messages("apply", 0),
        "added: n04\n  removed: n03\n  disarmed: n02\n",
    );
    has(&head.run("plan --rollback"), "added        n03\n");

    head.write("site.yaml", "nodes: [unclosed");
    has(&head.messages("plan", 1), "site.yaml");
}

#[test]
fn a_diff_shows_no_secret() {
    let bare = SITE.replace("    root_password_hash: {env: ROOT_HASH}\n", "");
    let head = Head::serving(&bare);
    head.write("key", "FILEMARKER");
    let repo = "repos: {own: {type: files, url: 'http://127.0.0.1:1/URLMARKER/'}}\n";
    let planned = plan(
        &head,
        &(in_profile(SITE, "files: {/etc/key: {secret: {file: key}}}") + repo),
    );
    for file in ["secrets", "/etc/key"] {
        has(&diffs_of(&planned, file)[0].to_string(), "********");
    }
    let all = planned.to_string() + &head.run("plan");
    assert!(!all.contains("MARKER") && !all.contains(ROOT_HASH), "{all}");
}
