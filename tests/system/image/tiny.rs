//! A tree that can be packed in a moment and cannot boot. Its shell, BusyBox, zstd and mksquashfs
//! are real; its kernel, systemd and module tools are stand-ins.

use std::path::PathBuf;

use serde_json::Value;

use super::{PROVISION, Site};
use crate::mirror::packages::shell;

const TREE: &str = r#"
mkdir -p boot etc opt usr/bin usr/sbin usr/lib64 usr/lib/systemd usr/lib/modules/6.10/kernel/drivers usr/lib/modules/6.9
for folder in bin sbin lib lib64; do ln -s usr/$folder $folder; done
for program in busybox dash zstd mksquashfs; do cp "$(command -v $program)" usr/bin/; done
for library in $(ldd usr/bin/* | grep -o '/[^ ]*\.so[^ ]*'); do mkdir -p ".${library%/*}"; cp "$library" ".$library"; done
cp /lib/*/libgcc_s.so.1 usr/lib/
ln -s dash usr/bin/sh
for program in bin/systemctl bin/sshd bin/curl bin/kmod bin/modprobe bin/modinfo bin/depmod bin/ldd \
    lib/systemd/systemd lib/systemd/systemd-networkd; do
    echo '#!/bin/sh' >usr/$program; chmod +x usr/$program
done
for applet in $(busybox --list) install; do [ -e usr/bin/$applet ] || ln -s busybox usr/bin/$applet; done
rm usr/bin/install usr/bin/rpm; cp /usr/bin/install usr/bin/
for library in $(ldd usr/bin/install | grep -o '/[^ ]*\.so[^ ]*'); do cp "$library" ".$library"; done
touch usr/lib/modules/6.10/modules.order usr/lib/modules/6.10/modules.builtin
echo old >boot/vmlinuz-6.9; echo new >boot/vmlinuz-6.10
echo 'root:*:1::::::' >etc/shadow
"#;

pub const IMPORTED: &str = "{release: any, imported: true}";

impl Site {
    /// With the tiny tree in `tree`.
    pub fn with_tree(recipe: &str) -> Self {
        let site = Self::with_image(recipe);
        shell(&site.path("tree"), TREE);
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn sh(&self, script: &str) -> String {
        shell(self.0.path(), script)
    }

    /// What a `provision image` that must succeed prints. Its loopback is up.
    pub fn run(&self, arguments: &[&str]) -> String {
        let mut command = self.command("unshare");
        command.args([
            "--net",
            "sh",
            "-c",
            "ip link set lo up && exec \"$@\"",
            "sh",
        ]);
        let printed = testkit::succeed(command.args([PROVISION, "image"]).args(arguments));
        printed.trim_end().to_owned()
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
