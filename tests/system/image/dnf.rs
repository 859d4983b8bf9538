//! Building through the mirror, with dnf and signed repos.

use std::fs;

use super::Site;
use crate::mirror::packages::{Signer, publish_rpms, rpm};

/// The tiny tree as one package that stands in for a distribution.
const SYSTEM: &str = r#"
cat >spec <<END
Name: tiny
Version: 1
Release: 1
Summary: test
License: MIT
AutoReqProv: no
Provides: kernel kmod systemd systemd-udev systemd-networkd openssh-server curl iproute procps-ng
Provides: dnf busybox dash zstd squashfs-tools coreutils findutils gawk grep sed chrony
%description
test
%install
cp -a $PWD/tree/. %{buildroot}
%files
/*
END
rpmbuild --quiet -bb --define "_topdir $PWD/top" --define '__os_install_post %{nil}' \
    --define '_build_id_links none' --define '_binary_payload w1.gzdio' spec
mkdir repo; cp top/RPMS/*/* repo/
"#;

#[test]
fn dnf_builds_from_the_current_or_the_pinned_snapshot() {
    let recipe = "{release: '9', repos: [el], packages: [tool]}";
    let (site, signer) = (Site::with_tree(recipe), Signer::new());
    site.sh("echo 'repos: {el: {type: rpm, dir: repo, key: key.asc}}' >>site.yaml");
    fs::write(site.path("key.asc"), signer.public_key()).unwrap();
    site.sh(SYSTEM);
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
    site.run(&["build"]);
    assert_eq!(site.in_newest("cat opt/tool"), "1\n");
    let fetch = "wget -qO- $(sed -n s/^baseurl=//p /run/provision/dnf.conf)/repodata/repomd.xml";
    assert!(
        site.run(&["shell", "base", "--", "sh", "-c", fetch])
            .contains("<repomd")
    );
}
