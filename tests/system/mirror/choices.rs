//! Which repo, suite and component a node's package comes from.

use std::fs;
use std::path::Path;

use testkit::has;

use super::apt::apt_install;
use super::dnf::dnf_install;
use super::packages::{deb, publish_rpms, rpm, shell};
use super::site::{Site, inventory};
use super::upstream::{Fault, UPSTREAM};

/// Indexes `pool/SUITE/COMPONENT/` for each processor, with no signature.
pub fn publish(archive: &Path, suite: &str, arches: &str, fields: &str) {
    shell(
        archive,
        &format!(
            "for component in $(ls pool/{suite}); do for arch in {arches}; do
             index=dists/{suite}/$component/binary-$arch; mkdir -p $index
             dpkg-scanpackages -m --arch $arch pool/{suite}/$component >$index/Packages
         done; done"
        ),
    );
    release(
        &archive.join("dists").join(suite),
        &format!("Suite: {suite}\n{fields}"),
    );
}

/// Writes a `Release` for all files below the folder.
pub fn release(folder: &Path, fields: &str) {
    let sums = shell(
        folder,
        "for file in $(find * -type f ! -name Release); do echo \" $(sha256sum <$file | cut -c-64) $(wc -c <$file) $file\"; done",
    );
    let text = format!("Date: Sat, 02 Jan 2021 03:04:05 UTC\n{fields}SHA256:\n{sums}");
    fs::write(folder.join("Release"), text).unwrap();
}

fn ubuntu(repos: &str, used: &str) -> String {
    inventory(repos, used).replace("release: bookworm", "release: noble")
}

#[test]
fn the_lower_priority_wins_for_dnf_and_for_apt_between_repos_that_look_alike() {
    for (kind, install) in [
        ("rpm", dnf_install as fn(&Site, &str) -> String),
        ("deb", apt_install),
    ] {
        let repos = |old: &str, new: &str| {
            format!(
                "Old_1: {{type: {kind}, url: 'UP/1'{old}}}, new: {{type: {kind}, url: 'UP/2'{new}}}"
            )
        };
        let site = Site::serving(&repos("", ""), "Old_1, new");
        for version in ["1", "2"] {
            let folder = site.path("upstream").join(version);
            rpm(&folder, "tool", version);
            publish_rpms(&folder, None, "");
            deb(&folder.join("pool/bookworm/main"), "tool", version, "amd64");
            publish(&folder, "bookworm", "amd64", "");
        }
        for (old, new, winner) in [
            ("", "", "2\n"),
            (", priority: 10", "", "1\n"),
            ("", ", priority: 100", "1\n"),
            (", priority: 10", ", priority: 9", "2\n"),
        ] {
            site.apply(&inventory(&repos(old, new), "Old_1, new"));
            assert_eq!(install(&site, "tool"), winner, "{kind}{old}{new}");
        }
    }
}

#[test]
fn ubuntu_gets_universe_and_its_updates_and_a_vendor_only_what_it_has() {
    let repos = "vendor: {type: deb, url: 'UP/vendor'}, ubuntu: {type: deb, url: 'UP/ubuntu'}";
    let mut site = Site::stopped(repos, "");
    site.write("site.yaml", ubuntu(repos, "vendor, ubuntu"));
    for (archive, suite, component, name, version) in [
        ("ubuntu", "noble", "main", "base", "1"),
        ("ubuntu", "noble", "universe", "slurmd", "1"),
        ("ubuntu", "noble-updates", "universe", "slurmd", "2"),
        ("ubuntu", "noble-security", "main", "base", "3"),
        ("vendor", "noble", "main", "driver", "4"),
    ] {
        let archive = site.path("upstream").join(archive);
        deb(
            &archive.join("pool").join(suite).join(component),
            name,
            version,
            "amd64",
        );
        publish(&archive, suite, "amd64", "");
    }
    site.head.start();
    site.run("install n01 --yes --no-power");
    for (package, version) in [("slurmd", "2\n"), ("base", "3\n"), ("driver", "4\n")] {
        assert_eq!(apt_install(&site, package), version);
    }
    let installer = ubuntu(repos, "ubuntu").replace(
        "installer: image, image: base,",
        "installer: autoinstall, release: ubuntu-24.04, kernel: k, initrd: i, iso: u.iso,",
    );
    site.write(
        "site.yaml",
        installer.replace("n03: {boot: memory}", "n03: {cpus: 2}"),
    );
    has(
        &site.run("render n01 autoinstall"),
        "disable_suites: [backports]\n",
    );
    has(
        &site.run("render n01 hooks"),
        "/mirror/ubuntu noble main universe\n",
    );
}

#[test]
fn a_processor_that_a_snapshot_or_an_archive_lacks_is_named() {
    let repos =
        "main: {type: deb, url: 'UP/main', components: main}, ports: {type: deb, url: 'UP/ports'}";
    let mut site = Site::stopped(repos, "");
    site.write("site.yaml", ubuntu(repos, "main"));
    for archive in ["upstream/main", "upstream/ports"].map(|name| site.path(name)) {
        for arch in ["amd64", "arm64"] {
            deb(&archive.join("pool/noble/main"), "tool", "1", arch);
            deb(&archive.join("pool/noble/multiverse"), "other", "1", arch);
        }
        publish(&archive, "noble", "amd64 arm64", "Origin: Ubuntu\n");
    }
    shell(&site.path("upstream/main"), "rm -r dists/*/*/binary-arm64");
    site.head.start();
    let id = site.sync("main");
    let both = ubuntu(repos, "main")
        .replace("systems:\n", "systems:\n  arm: {installer: image, image: base, arch: aarch64, repos: [main, ports]}\n")
        .replace("n03: {boot: memory}", "n03: {system: arm}");
    site.apply(&both);
    let refusal = site.messages(&format!("mirror move n03 main@{id}"), 1);
    has(
        &refusal,
        "was taken without arm64; run `provision mirror sync main`",
    );
    has(
        &site.messages("mirror sync", 0),
        "Ubuntu has this processor in its ports archive",
    );
    let id = site.json("mirror list")["repos"][0]["current"].clone();
    let mirror = provision::mirror::Mirror::new(&site.path("state"));
    let (_, cluster) =
        provision::inventory::load(&site.path("site.yaml"), &site.path("state")).unwrap();
    let (repo, arch) = (
        &cluster.site.repos["main"],
        cluster.site.systems["arm"].arch,
    );
    mirror.ensure_has(repo, id.as_str().unwrap(), arch).unwrap();
    let script = site.run("render n03 install");
    assert!(
        script.contains("/mirror/ports noble main\n") && !script.contains("/mirror/main noble")
    );
    assert_eq!(apt_install(&site, "tool"), "1\n");
}

#[test]
fn only_a_universe_that_nobody_declared_may_be_absent() {
    let repos = "ubuntu: {type: deb, url: 'UP/ubuntu'}";
    let site = Site::stopped(repos, "");
    site.write("site.yaml", ubuntu(repos, "ubuntu"));
    let archive = site.path("upstream/ubuntu");
    for (absent, code) in [("main", 1), ("universe", 0)] {
        for pool in ["pool/noble/main", "pool/noble/universe"] {
            deb(&archive.join(pool), "tool", &code.to_string(), "amd64");
        }
        publish(&archive, "noble", "amd64", "");
        shell(&archive, &format!("rm -r dists/noble/{absent}"));
        has(
            &site.messages("mirror sync", code),
            &format!("{absent}/binary-amd64/Packages is in the metadata, but not upstream"),
        );
    }
}

#[test]
fn odd_answers_for_files_that_we_only_guess_at_block_nothing() {
    let repos = "vendor: {type: deb, url: 'UP/vendor'}, el: {type: rpm, url: 'UP/el'}";
    let guessed = ["el/.treeinfo", "vendor/dists/noble-updates/InRelease"];
    let away = Fault::Redirect(format!("{UPSTREAM}/login"));
    for fault in [Some(Fault::Refuse(400)), Some(away), None] {
        let site = Site::stopped(repos, "");
        site.write("site.yaml", ubuntu(repos, "vendor"));
        let archive = site.path("upstream/vendor");
        deb(&archive.join("pool/noble/main"), "tool", "1", "amd64");
        publish(&archive, "noble", "amd64", "");
        rpm(&site.path("upstream/el"), "tool", "1");
        publish_rpms(&site.path("upstream/el"), None, "");
        for (path, repo) in guessed.into_iter().zip(["el", "vendor"]) {
            site.upstream.set(path, Fault::Refuse(503));
            has(&site.messages(&format!("mirror sync {repo}"), 1), "503");
        }
        site.upstream.heal();
        for path in guessed {
            match &fault {
                Some(fault) => site.upstream.set(path, fault.clone()),
                None => site.write(&format!("upstream/{path}"), "\n<!DOCTYPE html>Sorry"),
            }
        }
        let notes = site.messages("mirror sync", 0);
        has(&notes, "the suite noble-updates: ");
        has(&notes, ".treeinfo: ");
    }
}
