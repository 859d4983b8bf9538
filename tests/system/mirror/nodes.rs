//! Which snapshot a node is on, and what `gc` keeps.

use std::fs;

use serde_json::{Value, json};
use testkit::simulators::blade::Blade;
use testkit::{eventually, has};

use super::packages::{Signer, deb, publish_debs};
use super::site::{Site, inventory};
use super::upstream::Fault;
use crate::builds::build_image;

const FILES: &str = "base: {type: files, url: 'UP/base'}";

/// Makes a snapshot in which `file` holds `text`.
fn publish(site: &Site, text: &str) -> String {
    site.write("upstream/base/file", text);
    let id = site.sync("");
    assert_eq!(site.text(&format!("base@{id}/file")), text);
    id
}

fn seen_by(site: &Site, number: u8) -> String {
    Blade::new(&site.nodes, number)
        .as_user("http://192.0.2.1/mirror/base/file", None)
        .1
}

#[test]
fn a_node_stays_on_the_snapshot_it_was_armed_with_until_it_is_moved() {
    let mut site = Site::serving(FILES, "base");
    let first = publish(&site, "one");
    site.run("install n01 --yes --no-power");
    let second = publish(&site, "two");
    Blade::new(&site.nodes, 1).install();
    let third = publish(&site, "three");
    site.head.restart();
    assert_eq!([seen_by(&site, 1), seen_by(&site, 2)], ["one", "three"]);
    assert_eq!(site.node("n01")["snapshots"], json!({"base": first}));
    assert_eq!(site.run("mirror gc --dry-run"), format!("base@{second}\n"));

    site.run(&format!("mirror move n01 base@{second}"));
    assert_eq!(seen_by(&site, 1), "two");
    assert_eq!(site.run("mirror gc"), format!("base@{first}\n"));
    assert!(
        site.messages(&format!("mirror move n01 base@{first}"), 1)
            .contains("no snapshot")
    );
    assert!(
        site.messages("mirror move n02 base", 1)
            .contains("did not install")
    );
    assert_eq!(
        site.run("mirror move n01"),
        format!("n01: on base@{third}\n")
    );
    assert_eq!(seen_by(&site, 1), "three");
}

#[test]
fn a_diskless_node_stays_on_what_it_first_used_across_reboots() {
    let site = Site::serving(FILES, "base");
    let boot = || {
        let blade = Blade::new(&site.nodes, 3);
        let window = blade.netboot().unwrap();
        assert_eq!(blade.as_root(&format!("{window}/secrets"), None).0, 200);
        assert_eq!(blade.as_root(&format!("{window}/done"), Some("")).0, 200);
    };
    publish(&site, "one");
    boot();
    assert_eq!(seen_by(&site, 3), "one");
    publish(&site, "two");
    boot();
    assert_eq!(seen_by(&site, 3), "one");
}

#[test]
fn a_package_that_an_installer_gets_at_its_next_try_is_no_longer_its_trouble() {
    let site = Site::serving(FILES, "base");
    publish(&site, "one");
    site.run("install n01 --yes --no-power");
    let blade = Blade::new(&site.nodes, 1);
    let window = blade.netboot().unwrap();
    assert_eq!(blade.as_root(&format!("{window}/script"), None).0, 200);
    let gets = |name: &str| {
        let url = format!("http://192.0.2.1/mirror/base/{name}");
        blade.as_root(&url, None).0 == 200
    };
    for name in ["gm.rpm", "other.rpm"] {
        site.write(&format!("upstream/base/{name}"), name);
    }
    site.upstream
        .set("base/gm.rpm", Fault::Redirect("/gone".into()));
    assert!(!gets("gm.rpm") && gets("other.rpm"));
    assert_eq!(site.node("n01")["cause"], "package_missing");
    site.upstream.heal();
    eventually("the package comes", || gets("gm.rpm").then_some(()));
    assert_eq!(site.node("n01")["cause"], json!(null));
}

#[test]
fn an_image_that_was_copied_without_its_snapshot_is_refused_with_the_fix() {
    let site = Site::serving(FILES, "base");
    let manifest = site.path(&format!(
        "state/images/{}/manifest.json",
        build_image(&site).hash
    ));
    let mut fields: Value = serde_json::from_slice(&fs::read(&manifest).unwrap()).unwrap();
    fields["image"]["snapshots"] = json!({"base": "20200101-000000"});
    fs::write(manifest, fields.to_string()).unwrap();
    has(
        &site.messages("install n01 --yes --no-power", 1),
        "base@20200101-000000, which the mirror does not have; run `provision image build base`",
    );
    build_image(&site);
    site.run("install n01 --yes --no-power");
}

#[test]
fn a_pin_holds_a_system_and_keeps_its_snapshot() {
    let site = Site::serving(FILES, "base");
    let first = publish(&site, "one");
    publish(&site, "two");
    site.apply(&inventory(FILES, &format!("base@{first}")));
    assert_eq!(seen_by(&site, 2), "one");
    // The pin is still in service, although the files no longer have it.
    site.write("site.yaml", inventory(FILES, "base"));
    assert_eq!(site.run("mirror gc"), "");
    site.apply(&inventory(FILES, "base@20200101-000000"));
    assert!(site.warnings().contains("pins base@20200101-000000"));
    assert!(
        site.messages("install n01 --yes --no-power", 1)
            .contains("no snapshot")
    );
    site.write("site.yaml", inventory(FILES, "bsae, base@yesterday"));
    let errors = site.messages("check", 1);
    assert!(
        errors.contains("there is no `bsae`") && errors.contains("NAME@SNAPSHOT"),
        "{errors}"
    );
}

#[test]
fn snapshots_are_compared_rolled_back_and_collected_and_share_their_files() {
    let (signer, site) = (
        Signer::new(),
        Site::serving("debian: {type: deb, url: 'UP/debian'}", "debian"),
    );
    let (archive, pool) = (
        site.path("upstream/debian"),
        site.path("upstream/debian/pool/main"),
    );
    let [_, gone, old] = ["same", "gone", "moving"].map(|name| deb(&pool, name, "1", "all"));
    publish_debs(&archive, &signer, "");
    let first = site.sync("");
    [gone, old]
        .iter()
        .for_each(|file| fs::remove_file(file).unwrap());
    deb(&pool, "moving", "2", "all");
    deb(&pool, "new", "1", "all");
    publish_debs(&archive, &signer, "");
    let second = site.sync("");
    assert_eq!(site.upstream.fetches("same_1").len(), 1);
    assert_eq!(
        site.run("mirror diff debian"),
        "+ new all 1\n- gone all 1\n~ moving all 1 -> 2\n"
    );
    assert_eq!(
        site.json(&format!("mirror diff debian {second} {first}"))["added"][0]["name"],
        "gone"
    );

    site.upstream.stop();
    assert_eq!(
        site.run("mirror rollback debian"),
        format!("debian@{first} is current\n")
    );
    assert!(
        site.messages("mirror rollback debian", 1)
            .contains("no snapshot older")
    );
    let building = provision::mirror::Mirror::new(&site.path("state"))
        .hold()
        .unwrap();
    assert!(
        site.messages("mirror gc", 1)
            .contains("is using the mirror")
    );
    drop(building);
    let collected = testkit::eventually("gc runs", || {
        site.command("mirror gc")
            .output()
            .ok()
            .filter(|output| output.status.success())
    });
    assert!(
        String::from_utf8_lossy(&collected.stderr).starts_with("removed 1 snapshot and 6 files")
    );
    for (file, there) in [("same_1", true), ("gone_1", true), ("new_1", false)] {
        assert_eq!(
            site.get(&format!("debian/pool/main/{file}_all.deb"))
                .is_ok(),
            there
        );
    }
}
