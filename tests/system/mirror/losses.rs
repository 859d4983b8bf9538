//! A source that refuses or comes back short costs no file, and `gc` takes a repo's last snapshot
//! only by name.

use std::fs;

use testkit::has;

use super::choices::publish;
use super::dnf::tree;
use super::packages::{Signer, deb, publish_debs, publish_rpms, shell};
use super::site::{Site, inventory};
use super::upstream::Fault;

const FILES: &str = "base: {type: files, url: 'UP/base'}";

/// Returns what the sync says.
#[track_caller]
fn refused(site: &Site) -> String {
    let before = site.json("mirror list");
    let said = site.messages("mirror sync", 1);
    has(&said, "--allow-shrink");
    assert_eq!(site.json("mirror list"), before);
    said
}

fn with_files(names: &[&str]) -> Site {
    let site = Site::serving(FILES, "");
    for name in names {
        site.write(&format!("upstream/base/{name}"), name);
        site.text(&format!("base/{name}"));
    }
    site
}

#[test]
fn an_upstream_that_refuses_or_loses_a_file_fails_the_sync_until_the_admin_accepts_it() {
    let site = with_files(&["a", "b", "c"]);
    site.upstream.set("base/", Fault::Refuse(403));
    has(
        &refused(&site),
        "403 Forbidden: it no longer has a and 2 other files",
    );
    site.upstream.heal();
    site.write("upstream/base/b", "");
    has(&refused(&site), "no longer has b,");
    fs::remove_file(site.path("upstream/base/b")).unwrap();
    has(&refused(&site), "no longer has b,");
    assert_eq!(site.run("mirror gc"), "");
    assert_eq!(site.text("base/b"), "b");

    site.messages("mirror sync --allow-shrink", 2);
    site.sync("base --allow-shrink");
    assert_eq!(
        (site.get("base/b"), site.text("base/a")),
        (Err(404), "a".into())
    );
}

#[test]
fn a_folder_that_has_lost_a_mount_keeps_its_snapshot_in_service() {
    let mut site = Site::stopped("own: {type: files, dir: own}", "");
    for name in ["a", "b", "c", "d", "old/e", "mounted/f"] {
        site.write(&format!("own/{name}"), name);
    }
    site.head.start();
    site.text("own/a");
    shell(&site.path("own"), "mv mounted ..; mkdir mounted");
    assert_eq!(site.text("own/mounted/f"), "mounted/f");
    has(&site.warnings(), "mounted/ had 1 file and is now empty");
    refused(&site);
    shell(
        &site.path(""),
        "mv mounted/f own/mounted; mv own away; mkdir own",
    );
    has(&refused(&site), "its folder had 6 files and is now empty");
    shell(&site.path(""), "mv away/a own");
    has(&refused(&site), "it has 1 file, and had 6");

    // Removing a file or a folder, or moving all that a folder has, is an ordinary change.
    shell(
        &site.path("own"),
        "mv ../away/* .; rm -r d old; mv mounted/f .",
    );
    site.sync("");
    assert_eq!(
        (site.get("own/d"), site.text("own/f")),
        (Err(404), "mounted/f".into())
    );
}

#[test]
fn an_archive_that_loses_its_packages_or_a_suite_replaces_nothing() {
    let (signer, site) = (
        Signer::new(),
        Site::serving("debian: {type: deb, url: 'UP/debian'}", ""),
    );
    let archive = site.path("upstream/debian");
    deb(&archive.join("pool/main"), "demo", "1", "all");
    publish_debs(&archive, &signer, "");
    shell(&archive, "cp -r dists/bookworm dists/other");
    for suite in ["bookworm", "other"] {
        site.text(&format!("debian/dists/{suite}/InRelease"));
    }
    site.upstream.set("debian/dists/other/", Fault::Refuse(403));
    has(&refused(&site), "no longer has the suite other");
    site.sync("debian --allow-shrink");
    shell(&archive, "rm pool/main/*");
    publish_debs(&archive, &signer, "");
    has(&refused(&site), "it has 0 packages, and had 1");
}

#[test]
fn a_tree_that_loses_its_installer_or_one_of_its_repos_replaces_nothing() {
    let site = Site::serving("fedora: {type: rpm, url: 'UP/fedora'}", "");
    let upstream = site.path("upstream/fedora");
    tree(&upstream, "A", false);
    publish_rpms(&upstream.join("Extra"), None, "");
    shell(
        &upstream,
        "printf '[variant-Extra]\\nrepository = Extra\\n' >>.treeinfo",
    );
    site.sync("");
    for path in [
        ".treeinfo",
        "images/install.img",
        "Extra/repodata/repomd.xml",
    ] {
        site.upstream
            .set(&format!("fedora/{path}"), Fault::Refuse(403));
        has(&refused(&site), path);
        site.upstream.heal();
    }
}

#[test]
fn gc_takes_the_last_snapshot_with_a_repos_files_only_by_name() {
    let site = with_files(&["a"]);
    let full = site.sync("");
    site.upstream.set("base/", Fault::Refuse(403));
    let empty = site.sync("base --allow-shrink");
    has(&site.messages("mirror gc", 0), "`--forget base` removes it");
    assert_eq!(site.text(&format!("base@{full}/a")), "a");

    site.run("mirror rollback base");
    site.apply(&inventory("", ""));
    assert_eq!(site.run("mirror gc"), format!("base@{empty}\n"));
    let summary = site.path(&format!("state/mirror/v1/repos/base/{full}/summary.json"));
    fs::rename(&summary, site.path("aside")).unwrap();
    has(&site.messages("mirror gc", 1), "has no summary.json");
    fs::rename(site.path("aside"), &summary).unwrap();
    has(
        &site.messages("mirror gc --forget bsae", 1),
        "no repo `bsae`",
    );
    has(
        &site.messages("mirror gc --forget base", 0),
        "removed 1 snapshot and 1 file",
    );
}

#[test]
fn one_processor_that_is_emptied_is_a_loss() {
    let repos = "debian: {type: deb, url: 'UP/debian', architectures: [amd64, arm64]}";
    let site = Site::stopped(repos, "debian");
    let archive = site.path("upstream/debian");
    for arch in ["amd64", "arm64"] {
        deb(&archive.join("pool/bookworm/main"), "tool", "1", arch);
    }
    publish(&archive, "bookworm", "amd64 arm64", "");
    site.sync("");
    shell(&archive, "rm pool/bookworm/main/*arm64*");
    publish(&archive, "bookworm", "amd64 arm64", "");
    has(&refused(&site), "it has 0 packages for arm64, and had 1");
}
