//! What a node's scripts make of its board, with a folder that stands for `/sys`.

use std::fs;

use tempfile::TempDir;

use super::head::Head;
use super::{outcome, shell_with};

const OLD: &str = "02:00:00:00:00:01";
const NEW: &str = "02:00:00:00:09:01";

/// `port NAME PLACE MAC` fits a port, and `hello` runs the agent with programs that only say
/// that they were run. Its head is dead.
const TOOLS: &str = r#"cd "$ROOT"
port() {
	mkdir -p "sys/class/net/$1" "sys/devices/$2"
	ln -sfn "$ROOT/sys/devices/$2" "sys/class/net/$1/device"
	echo "$3" >"sys/class/net/$1/address"
}
mkdir -p bin etc/provision var/lib/provision
for tool in networkctl nmcli service ip; do
	printf '#!/bin/sh\necho %s "$@" >>"$ROOT/ran"\n' $tool >bin/$tool && chmod +x bin/$tool
done
echo key >etc/provision/key && echo http://127.0.0.1 >etc/provision/url && : >ran
hello() { PATH=$ROOT/bin:$PATH PATIENCE=0 "$AGENT" hello 2>/dev/null || :; }
reboot() { sed -i 's/^[^ ]*/earlier/' var/lib/provision/boot-place && rm -r sys/class/net; }
"#;

fn run(root: &TempDir, files: &[&str], script: &str) -> String {
    let mut shell = shell_with(files, &format!("{TOOLS}{script}"));
    let agent = concat!(env!("CARGO_MANIFEST_DIR"), "/templates/node/agent");
    shell.env("AGENT", agent).env("ROOT", root.path());
    Head::answering(vec![])
        .netns
        .run(|| outcome(&mut shell))
        .unwrap()
}

#[test]
fn the_boot_ports_files_follow_a_new_board_at_a_boot_and_never_later() {
    for (file, commands) in [
        (
            "systemd/network/04-provision-boot.network",
            "networkctl reload",
        ),
        (
            "NetworkManager/system-connections/provision-boot.nmconnection",
            "nmcli connection reload",
        ),
        (
            "sysconfig/network-scripts/ifcfg-eth1",
            "ip link set eth3 down\nip link set eth3 name eth1\nservice network restart",
        ),
    ] {
        let root = tempfile::tempdir().unwrap();
        let script = format!(
            r#"file=etc/{file}; mkdir -p "${{file%/*}}"; echo "MAC={OLD}" >"$file"
echo '{OLD} eth1' >var/lib/provision/boot-port
port eth0 pci0 02:00:00:00:00:00; port eth1 pci1 {OLD}; hello
port eth1 pci1 02:00:00:00:07:07; hello
reboot; port eth0 pci0 02:00:00:00:00:00; hello
cat "$file" ran
port eth2 pci0 02:00:00:00:09:00; port eth3 pci1 {NEW}; hello; hello
cat "$file" ran"#
        );
        assert_eq!(
            run(&root, &[], &script),
            format!("MAC={OLD}\nMAC={NEW}\n{commands}")
        );
        let noted = fs::read_to_string(root.path().join("var/lib/provision/boot-port"));
        assert_eq!(noted.unwrap(), format!("{NEW} eth1\n"));
    }
}

#[test]
fn parts_are_reported_by_their_distinct_values() {
    let script = r#"put() { mkdir -p "sys/${1%/*}" && printf "$2" >"sys/$1"; }
put class/dmi/id/bios_version '2.1.8\n'
put firmware/devicetree/base/model 'IBM,8842-41X\0'
put block/sda/device/model 'ST91  \n'; put block/sdb/device/model 'AL13\n'; put block/sdc/device/model 'ST91  \n'
put block/sr0/device/model 'Virtual CD\n'
SYS=$ROOT/sys report_parts | grep -v 'cpu_model\|microcode'"#;
    assert_eq!(
        run(&tempfile::tempdir().unwrap(), &["report.sh"], script),
        "part board IBM,8842-41X\npart bios 2.1.8\npart disk_model AL13, ST91"
    );
}

#[test]
fn sockets_and_cores_are_those_of_the_online_cpus() {
    // Each CPU's mask of its socket, mask of its core, and core id.
    let topology = |cpus: &str, more: &str| {
        let script = format!(
            r#"n=0; for cpu in {cpus}; do
  mkdir -p sys/devices/system/cpu/cpu$n/topology; cd sys/devices/system/cpu/cpu$n/topology
  echo "$cpu" | {{ IFS=/ read -r a b c; echo $a >core_siblings; echo $b >thread_siblings; echo $c >core_id; }}
  cd "$ROOT"; n=$((n + 1))
done
mkdir -p sys/devices/system/cpu/cpufreq; cd sys/devices/system/cpu; {more}
SYS=$ROOT/sys report_topology | xargs"#
        );
        run(&tempfile::tempdir().unwrap(), &["report.sh"], &script)
    };
    let threaded = "3/3/0 3/3/0 c/c/0 c/c/0";
    assert_eq!(topology(threaded, ""), "sockets 2 cores 2");
    assert_eq!(topology("3/1/0 3/2/1", ""), "sockets 1 cores 2");
    // As numbers, these masks would be equal.
    assert_eq!(topology("1e0/1e0/0 001/001/0", ""), "sockets 2 cores 2");
    assert_eq!(topology("3/3/0 3/3/1", ""), "sockets 1 cores 2");
    let offline = "for n in 2 3; do rm -r cpu$n/topology; echo 0 >cpu$n/online; done";
    assert_eq!(topology(threaded, offline), "sockets 1 cores 1");
    assert_eq!(topology(threaded, "rm -r cpu3/topology"), "");
    assert_eq!(topology("00/00/0", ""), "");
    assert_eq!(topology("", ""), "");
}

#[test]
fn a_request_to_erase_names_the_machines_own_macs_and_serial_numbers() {
    let script = r#"put() { mkdir -p "sys/${1%/*}" && printf "$2" >"sys/$1"; }
put class/net/lo/address '00:00:00:00:00:00\n'
for port in eth0 eth1; do put class/net/$port/device/x ''; put class/net/$port/address '02:00:00:00:00:01\n'; done
put class/net/eth1/bonding_slave/perm_hwaddr '02:00:00:00:00:02\n'
put class/dmi/id/product_serial 'BOX42\n'; put class/dmi/id/board_serial 'B\n7\0'
SYS=$ROOT/sys WORK=$ROOT WINDOW=window
post() { cat "$2"; }
tell erase disk vda"#;
    assert_eq!(
        run(
            &tempfile::tempdir().unwrap(),
            &["identity.sh", "window.sh"],
            script
        ),
        "disk vda\nnic eth0 02:00:00:00:00:01\nnic eth1 02:00:00:00:00:02\nserial BOX42\nserial B7"
    );
}
