//! A machine that is powered off, its BMC played by `ipmi_sim`.

use std::fs;
use std::process::Command;

use testkit::simulators::ipmi::{Bmc, PASSWORD, USER};
use testkit::{Background, Netns, eventually, succeed};

use crate::rehearsal::{SMALL, base_root, state, turn};

#[test]
fn install_alone_takes_a_machine_from_powered_off_to_ready() {
    let _turn = turn();
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let provision = |words: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_provision"));
        command.args(words.split(' ')).env("BMC_PASSWORD", PASSWORD);
        command.env("PROVISION_INVENTORY", path("site.yaml"));
        command.env("PROVISION_STATE", path("state"));
        command
    };
    base_root();
    fs::create_dir(path("state")).unwrap();
    // An image is installed together with the snapshots that it was built from.
    for part in ["images", "mirror", "netboot"] {
        std::os::unix::fs::symlink(state().join(part), path("state").join(part)).unwrap();
    }

    let small = fs::read_to_string(SMALL).unwrap();
    let (without_batch, _) = small.split_once("\nbatch:").unwrap();
    let site = format!(
        "{without_batch}
services: {{dns: {{forward: []}}}}
credentials: {{bmc: {{user: {USER}, password: {{env: BMC_PASSWORD}}}}}}
overrides:
  n01: {{manager: {{type: ipmi, address: 127.0.0.1, credentials: bmc, cipher_suite: 3, firmware: bios}}}}
"
    );
    fs::write(path("site.yaml"), site).unwrap();
    fs::File::create(path("disk"))
        .unwrap()
        .set_len(8 << 30)
        .unwrap();
    // It tries the network only when its BMC says so, and then once.
    let machine = format!(
        r#"case $boot in pxe) order=c,once=n ;; *) order=c ;; esac
exec qemu-system-x86_64 -accel tcg -m 1024 -nodefaults -display none -boot "order=$order,strict=on" \
  -serial tcp:127.0.0.1:2300,server=on,wait=off -device virtio-rng-pci \
  -netdev tap,id=nic,ifname=tap0,script=no,downscript=no \
  -device virtio-net-pci,netdev=nic,mac=52:54:00:00:00:01 \
  -drive if=virtio,format=raw,cache=unsafe,file={}"#,
        path("disk").display()
    );

    let network = Netns::new();
    network.ip("link add net0 address 02:00:00:fe:fe:00 up type bridge");
    network.ip("address add 10.10.0.1/24 brd + dev net0");
    network.ip("tuntap add tap0 mode tap");
    network.ip("link set tap0 master net0 up");
    network.run(|| {
        let bmc = Bmc::start(623, 2300, &machine);
        let _daemon = Background::start(&mut provision("serve"));
        eventually("the daemon answers", || {
            provision("status")
                .output()
                .unwrap()
                .status
                .success()
                .then_some(())
        });
        assert_eq!(succeed(&mut provision("power status n01")), "n01: off\n");
        succeed(&mut provision("install n01 --yes --wait"));
        assert!(succeed(&mut provision("status n01")).contains("ready"));
        assert_eq!(bmc.history(), ["boot pxe", "power 1"]);
        assert_eq!(
            succeed(&mut provision("power off n01")),
            "n01: off (powered off)\n"
        );
    });
}
