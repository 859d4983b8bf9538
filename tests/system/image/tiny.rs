//! A tree that can be packed in a moment and cannot boot, and distributions made of it. Its shell,
//! BusyBox and package tools are real; its kernel, systemd and module tools are stand-ins.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::{PROVISION, Site};
use crate::mirror::packages::shell;

/// Copies the head's programs into the current folder, with their libraries.
pub const TAKE: &str = r#"
take() {
    for program; do
        program=$(PATH=$PATH:/usr/sbin command -v $program)
        rm -f "usr/bin/${program##*/}"; cp "$program" usr/bin/
        for library in $(ldd "$program" | grep -o '/[^ ]*\.so[^ ]*'); do mkdir -p ".${library%/*}"; cp -u "$library" ".$library"; done
    done
}
"#;

const TREE: &str = r#"
mkdir -p boot etc opt usr/bin usr/sbin usr/lib64 usr/lib/systemd usr/lib/modules/6.10/kernel/drivers usr/lib/modules/6.9
for folder in bin sbin lib lib64; do ln -s usr/$folder $folder; done
for applet in $(busybox --list); do ln -s busybox usr/bin/$applet; done
take busybox dash install xargs
ln -sf dash usr/bin/sh
rm -f usr/bin/rpm usr/bin/dpkg*
for program in bin/systemctl bin/sshd bin/curl bin/modprobe bin/modinfo bin/depmod \
    lib/systemd/systemd lib/systemd/systemd-networkd; do
    rm -f usr/$program; echo '#!/bin/sh' >usr/$program; chmod +x usr/$program
done
touch usr/lib/modules/6.10/modules.order usr/lib/modules/6.10/modules.builtin
echo old >boot/vmlinuz-6.9; echo new >boot/vmlinuz-6.10
echo 'root:*:1::::::' >etc/shadow
printf 'root:x:0:0::/root:/bin/sh\nada:x:7:8::/:/bin/sh\n' >etc/passwd
printf 'root:x:0:\nlab:x:8:\n' >etc/group
"#;

/// Takes the kernels out of `tree`, and defines `kernel VERSION`, which makes one in `files`.
pub const KERNELS: &str = r#"
rm -r tree/boot/* tree/usr/lib/modules/*
kernel() {
    mkdir -p files/boot files/usr/lib/modules/$1/kernel/drivers; echo $1 >files/boot/vmlinuz-$1
    touch files/usr/lib/modules/$1/modules.order; echo kernel/fs/built-in.ko >files/usr/lib/modules/$1/modules.builtin
}
"#;

pub const IMPORTED: &str = "{release: any, imported: true}";

impl Site {
    /// With the tiny tree in `tree`.
    pub fn with_tree(recipe: &str) -> Self {
        let site = Self::with_image(recipe);
        shell(&site.path("tree"), &[TAKE, TREE].concat());
        site
    }

    /// Replaces the inventory by one with this YAML after its networks.
    pub fn declare(&self, yaml: &str) {
        let start = "version: 1\ncluster: {name: t, domain: t.test}\n\
            networks: {mgmt: {subnet: 10.10.0.0/24, head: 10.10.0.1}}\n";
        fs::write(self.path("site.yaml"), [start, yaml].concat()).unwrap();
    }

    /// What a `provision image` that must fail says. Its loopback is up.
    pub fn failure(&self, arguments: &[&str]) -> String {
        let output = self.with_loopback(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// The names of the newest build's packages.
    pub fn packages(&self) -> String {
        let newest = self.newest();
        let names = newest["packages"].as_object().unwrap().keys();
        Vec::from_iter(names.map(|name| name.trim_end_matches(".noarch"))).join(" ")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn sh(&self, script: &str) -> String {
        shell(self.0.path(), script)
    }

    /// What a `provision image` that must succeed prints. Its loopback is up.
    pub fn run(&self, arguments: &[&str]) -> String {
        let printed = testkit::succeed(&mut self.with_loopback(arguments));
        printed.trim_end().to_owned()
    }

    fn with_loopback(&self, arguments: &[&str]) -> Command {
        let mut command = self.command("unshare");
        command.args([
            "--net",
            "sh",
            "-c",
            "ip link set lo up && exec \"$@\"",
            "sh",
        ]);
        command.args([PROVISION, "image"]).args(arguments);
        command
    }

    pub fn newest(&self) -> Value {
        let listed = self.listed();
        listed["images"].as_array().unwrap().last().unwrap().clone()
    }

    /// Runs a script in the newest build's root, unpacked, beside which are its `kernel` and `initrd`.
    pub fn in_newest(&self, script: &str) -> String {
        let hash = self.newest()["hash"].as_str().unwrap().to_owned();
        self.sh(&format!(
            "rm -rf seen; cp -r state/images/{hash} seen; cd seen; unsquashfs -q -n root >&2; cd squashfs-root; {script}"
        ))
    }
}
