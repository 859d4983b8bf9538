//! A mirror that the release df85c41 stored, in today's build.
//!
//! `df85c41.tar.zst` has `upstream/`, the `state/mirror/` that the release's `mirror sync` made of it
//! for [`REPOS`], and in `node/` the sources that it gave a node. Never rewrite it.

use std::fs;

use testkit::has;

use super::apt::apt_install;
use super::dnf::dnf_install;
use super::site::{Site, inventory};

const ARCHIVE: &[u8] = include_bytes!("df85c41.tar.zst");
const REPOS: &str =
    "rocky: {type: rpm, url: 'UP/9/BaseOS/x86_64/os'}, debian: {type: deb, url: 'UP/debian'}";
const USED: &str = "rocky, debian";

#[test]
fn the_releases_snapshots_are_whole_and_its_nodes_keep_their_addresses() {
    let mut site = Site::stopped(REPOS, USED);
    let mut archive = tar::Archive::new(zstd::Decoder::new(ARCHIVE).unwrap());
    archive.unpack(site.path("")).unwrap();
    site.head.start();
    let assert_same_sources = || {
        let script = site.run("render n01 install");
        for file in ["node/provision.repo", "node/provision.list"] {
            has(&script, &fs::read_to_string(site.path(file)).unwrap());
        }
    };
    assert_same_sources();
    assert_eq!(dnf_install(&site, "base"), "1\n");
    assert_eq!(apt_install(&site, "tool"), "1\n");
    assert_eq!(site.text("rocky/images/vmlinuz"), "kernel\n");
    assert!(!site.text("rocky/.treeinfo").contains(".."));
    assert!(site.upstream.fetches("rpm").is_empty() && site.upstream.fetches(".deb").is_empty());

    // Only the tree gains something, which is AppStream.
    site.run("mirror sync");
    for repo in site.json("mirror list")["repos"].as_array().unwrap() {
        let count = repo["snapshots"].as_array().unwrap().len();
        assert_eq!(count, if repo["name"] == "rocky" { 2 } else { 1 }, "{repo}");
    }
    assert_same_sources();
    assert_eq!(dnf_install(&site, "app"), "1\n");

    site.apply(&inventory(&REPOS.replace("x86_64", "$basearch"), USED));
    site.run("mirror sync");
    assert_eq!(
        site.get("rocky/repodata/repomd.xml").unwrap(),
        fs::read(site.path("upstream/9/BaseOS/x86_64/os/repodata/repomd.xml")).unwrap()
    );
}
