//! Building through the mirror, with dnf and signed repos.

use std::fs;

use super::Site;
use super::tiny::{KERNELS, TAKE};
use crate::mirror::packages::{Signer, publish_rpms, rpm};

/// `package NAME VERSION [HEADERS [SCRIPTS]]` puts what is in `files` into an rpm in `repo`.
pub const PACKAGE: &str = r#"
package() {
    mkdir -p files repo
    printf '%s\n' "Name: $1" "Version: $2" 'Release: 1' 'Summary: test' 'License: MIT' 'AutoReqProv: no' "${3-}" \
        %description test %install "cp -a $PWD/files/. %{buildroot}" "${4-}" %files >spec
    (cd files; find . ! -type d | sed -e 's/^.//' -e 's/.*/"&"/' -e 's/\[/?/g') >>spec
    rpmbuild --quiet -bb --target "${arch-noarch}" --define "_topdir $PWD/top" --define '__os_install_post %{nil}' \
        --define '_build_id_links none' --define '_binary_payload w1.gzdio' \
        --define '_binaries_in_noarch_packages_terminate_build 0' spec >&2
    mv top/RPMS/*/* repo/; rm -r files
}
"#;

/// The tiny tree as one package that stands in for a distribution, and two kernels.
pub const SYSTEM: &str = r#"
cp -a tree files; touch files/opt/.keep
package tiny 1 'Provides: kmod systemd systemd-udev dracut NetworkManager openssh-server curl iproute procps-ng dnf
Provides: coreutils util-linux findutils gawk grep sed e2fsprogs dosfstools chrony munge dbus /bin/sh'
for version in 5.1 5.2; do kernel $version-1.x86_64; mkdir -p files/usr/lib/modules/$version-1.x86_64/kernel/drivers
    touch files/usr/lib/modules/$version-1.x86_64/kernel/drivers/card.ko; package kernel $version 'Provides: installonlypkg(kernel)'
done
"#;

/// An rpm of the tree's own, whose database is not where the head's is.
const OWN_RPM: &str = r#"
(cd tree; take rpm rpmdb; mkdir -p usr/lib/rpm etc/rpm; cp /usr/lib/rpm/rpmrc /usr/lib/rpm/macros usr/lib/rpm/
echo '%_dbpath /usr/lib/sysimage/rpm' >etc/rpm/macros)
"#;

const SOFTWARE: &str = r#"
for version in 5.1 5.2; do package kernel-devel $version; done
for name in ib-a ib-b splash card-one card-two linux-firmware ohpc-slurm-client; do package $name 1; done
for version in 18 20; do package node $version; done
package driver 1 'Requires: kernel-devel' '%post
uname -r >/opt/driver-for'
cat >comps.xml <<END
<comps><group><id>ib</id><name>InfiniBand Support</name><packagelist>
$(printf '<packagereq type="default">%s</packagereq>' ib-a ib-b splash)
</packagelist></group></comps>
END
for version in 18 20; do
    printf '%s\n' --- 'document: modulemd' 'version: 2' "data: {name: node, stream: '$version', version: 1, context: c,
  arch: noarch, summary: s, description: d, license: {module: [MIT]}, artifacts: {rpms: ['node-0:$version-1.noarch']}}" ...
done >modules.yaml
createrepo_c --quiet --groupfile "$PWD/comps.xml" repo; modifyrepo_c --mdtype=modules modules.yaml repo/repodata
"#;

#[test]
fn dnf_takes_groups_globs_removals_and_streams_and_holds_a_kernel() {
    let site = Site::with_tree("{}");
    site.sh(&[TAKE, OWN_RPM, KERNELS, PACKAGE, SYSTEM, SOFTWARE].concat());
    let declare = |kernel: &str| {
        site.declare(&format!(
            "repos: {{el: {{type: rpm, dir: repo}}}}
images:
  base:
    release: '9'
    repos: [el]
    kernel: 5.1-1
    streams: {{node: '18'}}
    packages: ['@InfiniBand Support', 'card-*', -splash, node, driver]
  next: {{extends: base, kernel: {kernel}, packages+: ['-ib-*']}}
systems: {{el: {{installer: image, image: base, arch: x86_64}}}}
nodes: {{n1: {{address: 10.10.0.11, system: el, boot: memory}}}}
batch: {{type: slurm, packages: {{compute: [ohpc-slurm-client]}}}}
"
        ))
    };
    declare("5.2-1.x86_64");
    let base = site.run(&["build", "base"]);
    assert_eq!(
        site.packages(),
        "card-one card-two driver ib-a ib-b kernel-devel kernel linux-firmware node ohpc-slurm-client tiny"
    );
    let seen = "cat ../kernel opt/driver-for; ls usr/lib/sysimage/rpm | grep sqlite$; grep -c =kernel, etc/dnf/dnf.conf
        test ! -e usr/sbin/uname -a ! -e var/lib/rpm; chroot . rpm -q kernel kernel-devel node";
    assert_eq!(
        site.in_newest(seen),
        "5.1-1.x86_64\n5.1-1.x86_64\nrpmdb.sqlite\n1\nkernel-5.1-1.noarch\nkernel-devel-5.1-1.noarch\nnode-18-1.noarch\n"
    );

    site.run(&["build", "next"]);
    assert_eq!(site.newest()["base"], base["base@".len()..]);
    assert_eq!(
        site.packages(),
        "card-one card-two driver kernel-devel kernel linux-firmware node tiny"
    );
    for name in ["kernel.noarch", "kernel-devel.noarch"] {
        assert_eq!(site.newest()["packages"][name], "5.2-1");
    }

    declare("5.3-1");
    let failure = site.failure(&["build", "next"]);
    assert!(
        failure.contains("no kernel 5.3-1. They have: 5.1-1 5.2-1"),
        "{failure}"
    );
}

#[test]
fn dnf_builds_from_the_current_or_the_pinned_snapshot() {
    let recipe = "{release: '9', repos: [el], packages: [tool]}";
    let (site, signer) = (Site::with_tree(recipe), Signer::new());
    site.sh("echo 'repos: {el: {type: rpm, dir: repo, key: key.asc}}' >>site.yaml");
    fs::write(site.path("key.asc"), signer.public_key()).unwrap();
    site.sh(&[KERNELS, PACKAGE, SYSTEM].concat());
    let publish = |version| {
        rpm(&site.path("repo"), "tool", version);
        publish_rpms(&site.path("repo"), Some(&signer), "");
    };
    publish("1");
    let first = site.run(&["build"]);
    let built = site.newest();
    assert_eq!(built["packages"]["tool.noarch"], "1-1");
    assert_eq!(site.run(&["build"]), first);

    publish("2");
    site.run(&["build"]);
    let differences = site.run(&["diff", "base"]);
    assert!(
        differences.starts_with("~ tool.noarch 1-1 -> 2-1\n"),
        "{differences}"
    );

    let snapshot = built["snapshots"]["el"].as_str().unwrap();
    site.sh(&format!(r"sed -i 's/\[el\]/[el@{snapshot}]/' site.yaml"));
    assert_eq!(site.run(&["build"]), first);
    assert_eq!(site.in_newest("cat opt/tool"), "1\n");
    let fetch = "wget -qO- $(sed -n s/^baseurl=//p /run/provision/dnf.conf)/repodata/repomd.xml";
    assert!(
        site.run(&["shell", "base", "--", "sh", "-c", fetch])
            .contains("<repomd")
    );
}
