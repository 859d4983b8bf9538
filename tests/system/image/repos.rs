//! Which repo a build takes a package from.

use super::apt::ARCHIVE;
use super::dnf::{PACKAGE, SYSTEM};
use super::tiny::{KERNELS, TAKE};
use super::{PROVISION, Site};
use crate::mirror::packages::deb;
use crate::mirror::upstream::Upstream;

const TREES: &str = r#"
publish() { createrepo_c --quiet repo; mkdir -p "${1%/*}"; mv repo "$1"; }
publish up/BaseOS/x86_64/os
printf '[variant-BaseOS]\nrepository = .\n[variant-AppStream]\nrepository = ../../../AppStream/x86_64/os/\n' \
    >up/BaseOS/x86_64/os/.treeinfo
package app 1; package tool 2; publish up/AppStream/x86_64/os
package tool 1; publish up/vendor
"#;

#[test]
fn dnf_builds_from_both_variants_of_its_processors_tree_and_by_priority() {
    let site = Site::with_tree("{}");
    site.sh(&[TAKE, KERNELS, PACKAGE, SYSTEM, TREES].concat());
    let (upstream, url) = Upstream::on_loopback(site.path("up"));
    site.declare(&format!(
        "repos:
  el: {{type: rpm, url: '{url}/BaseOS/$basearch/os'}}
  vendor: {{type: rpm, url: '{url}/vendor', priority: 10}}
images: {{base: {{release: '9', repos: [el, vendor], packages: [app, tool]}}}}
systems: {{el: {{installer: image, image: base, arch: x86_64}}}}
"
    ));
    testkit::succeed(site.command(PROVISION).args(["mirror", "sync"]));
    upstream.stop();
    site.run(&["build"]);
    let packages = &site.newest()["packages"];
    assert_eq!(
        [&packages["app.noarch"], &packages["tool.noarch"]],
        ["1-1", "1-1"]
    );
}

#[test]
fn dnf_builds_from_both_variants_of_a_dvd() {
    const DVD: &str = r#"
mkdir dvd; createrepo_c --quiet repo; mv repo dvd/BaseOS
package app 1; createrepo_c --quiet repo; mv repo dvd/AppStream
printf '[variant-%s]\nrepository = %s\n' BaseOS BaseOS AppStream AppStream >dvd/.treeinfo
xorriso -as mkisofs -quiet -R -o dvd.iso dvd
"#;
    let site = Site::with_tree("{}");
    site.sh(&[TAKE, KERNELS, PACKAGE, SYSTEM, DVD].concat());
    site.declare(
        "repos: {el: {type: rpm, iso: dvd.iso}}
images: {base: {release: '9', repos: [el], packages: [app]}}
",
    );
    site.run(&["build"]);
    assert_eq!(site.newest()["packages"]["app.noarch"], "1-1");
}

#[test]
fn apt_builds_by_priority_and_again_when_that_changes() {
    let site = Site::with_tree("{}");
    site.sh(&[TAKE, KERNELS, ARCHIVE].concat());
    deb(&site.path("vendor"), "web", "2", "all");
    for (priority, version) in [(98, "1"), (100, "2")] {
        site.declare(&format!(
            "repos: {{debs: {{type: deb, dir: repo, priority: {priority}}}, vendor: {{type: deb, dir: vendor}}}}
images: {{base: {{release: bookworm, repos: [debs, vendor], packages: [web]}}}}
"
        ));
        site.run(&["build"]);
        assert_eq!(site.newest()["packages"]["web"], version);
    }
    assert_eq!(site.in_newest("grep -rl provision.invalid etc || :"), "");
}
