//! Building with mmdebstrap and apt.

use super::Site;
use super::tiny::{KERNELS, TAKE};

/// The tiny tree with a real dpkg as one essential package, two kernels and some software.
pub const ARCHIVE: &str = r#"
package() {
    mkdir -p files/DEBIAN repo; chmod 755 files/DEBIAN
    printf '%s\n' "Package: $1" 'Version: 1' 'Architecture: all' 'Maintainer: test' 'Description: test' ${2:+"$2"} >files/DEBIAN/control
    [ -z "${3-}" ] || { printf '#!/bin/sh\n%s\n' "$3" >files/DEBIAN/postinst; chmod 755 files/DEBIAN/postinst; }
    dpkg-deb -Znone -b files "repo/$1.deb" >&2; rm -r files
}
(cd tree; take dpkg dpkg-deb dpkg-split dpkg-query tar diff env; cp usr/bin/sshd usr/bin/ldconfig
    mkdir -p var/lib/dpkg/info var/lib/dpkg/updates var/log etc/dpkg/dpkg.cfg.d usr/share; cp -r /usr/share/dpkg usr/share/)
cp -a tree files
package tiny 'Essential: yes
Provides: initramfs-tools, zstd, kmod, udev, systemd-sysv, dbus, openssh-server, curl, iproute2, netbase, procps, busybox-static, fdisk, e2fsprogs, dosfstools, systemd-timesyncd'
package apt 'Priority: required'
for version in 6.1.0-1-amd64 6.1.0-2-amd64; do
    kernel $version; package linux-image-$version; package linux-headers-$version
done
for kind in image headers; do package linux-$kind-amd64 "Depends: linux-$kind-6.1.0-2-amd64"; done
package linux-image-arm64 'Depends: linux-image-6.1.0-2-amd64'
for name in card-one card-two firmware-bnx2 editor-data; do package $name; done
package editor 'Depends: editor-data'
package web 'Task: server'
package splash 'Priority: required'
package driver '' 'uname -r >/opt/driver-for'
cd repo; mkdir -p dists/bookworm/main/binary-amd64 dists/bookworm/main/binary-arm64
dpkg-scanpackages . | tee dists/bookworm/main/binary-arm64/Packages >dists/bookworm/main/binary-amd64/Packages
cd dists/bookworm
printf '%s\n' 'Codename: bookworm' "Date: $(date -Ru)" 'Architectures: amd64 arm64' 'Components: main' SHA256: >Release
for file in main/*/Packages; do echo " $(sha256sum <$file | cut -c-64) $(wc -c <$file) $file"; done >>Release
"#;

const INVENTORY: &str = "repos: {debs: {type: deb, dir: repo}}
images:
  base:
    release: bookworm
    repos: [debs]
    packages: ['card-*', '@server', -splash, linux-headers-amd64, driver]
  held: {extends: base, kernel: 6.1.0-1, packages+: [-card-two]}
  arm: {release: bookworm, repos: [debs], packages: [web]}
systems:
  base: {installer: image, image: base, arch: x86_64}
  arm: {installer: image, image: arm, arch: aarch64}
nodes: {n1: {address: 10.10.0.11, system: base, boot: memory, packages: [editor]}}
";

#[test]
fn apt_takes_tasks_globs_and_removals_and_a_child_holds_another_kernel() {
    let site = Site::with_tree("{}");
    site.sh(&[TAKE, KERNELS, ARCHIVE].concat());
    site.declare(INVENTORY);
    let base = site.run(&["build", "base"]);
    assert_eq!(
        site.packages(),
        "apt card-one card-two driver editor editor-data firmware-bnx2 linux-headers-6.1.0-2-amd64 \
         linux-headers-amd64 linux-image-6.1.0-2-amd64 linux-image-amd64 tiny web"
    );
    assert_eq!(site.in_newest("cat opt/driver-for"), "6.1.0-2-amd64\n");

    site.run(&["build", "held"]);
    assert_eq!(site.newest()["base"], base["base@".len()..]);
    assert_eq!(
        site.packages(),
        "apt card-one driver firmware-bnx2 linux-headers-6.1.0-1-amd64 linux-image-6.1.0-1-amd64 tiny web"
    );
    let node = "cat ../kernel; chroot . dpkg --get-selections | awk '$2 == \"hold\" { print $1 }'
        test -s etc/apt/preferences.d/provision-kernel -a ! -e usr/sbin/policy-rc.d";
    assert_eq!(
        site.in_newest(node),
        "6.1.0-1-amd64\nlinux-headers-6.1.0-1-amd64\nlinux-image-6.1.0-1-amd64\n"
    );

    site.run(&["build", "arm"]);
    assert_eq!(site.newest()["arch"], "aarch64");
    assert!(site.packages().contains("linux-image-arm64"));
}
