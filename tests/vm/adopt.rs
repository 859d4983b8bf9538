//! A Slurm node that was set up without us, taken over while its job runs.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use testkit::head::Head;
use testkit::{Background, Slurm, succeed};

use crate::rehearsal::{base_root, turn, wait_until};

/// Makes a disk of Debian with nothing of ours on it, as a site's own tool might have.
const MAKE_DISK: &str = r#"
unsquashfs -q -n -d tree "$ROOT_IMAGE" && cd tree
find etc usr/lib -depth -path '*provision*' -delete
echo old1 >etc/hostname
echo '/dev/vda / ext4 defaults 0 0' >etc/fstab
printf '127.0.0.1 localhost\n192.0.2.1 head\n192.0.2.21 old1\n' >etc/hosts
printf '[Match]\nType=ether\n[Network]\nAddress=192.0.2.21/24\n' >etc/systemd/network/site.network
cp "$SLURM/slurm.conf" etc/slurm/
cp "$SLURM/munge.key" etc/munge/ && chroot . chown munge: /etc/munge/munge.key
ssh-keygen -qt ed25519 -N '' -f etc/ssh/ssh_host_ed25519_key
ssh-keygen -qt ed25519 -N '' -f ../admin && install -Dm600 ../admin.pub root/.ssh/authorized_keys
echo "192.0.2.21 $(cat etc/ssh/ssh_host_ed25519_key.pub)" >../known_hosts
mkdir ../bin && here=$(dirname "$PWD")
printf '#!/bin/sh\nexec /usr/bin/ssh -F none -i %s/admin -oUserKnownHostsFile=%s/known_hosts -oHostName=192.0.2.21 "$@"\n' \
    "$here" "$here" >../bin/ssh && chmod 755 ../bin/ssh
cp boot/vmlinuz-* ../kernel && cp boot/initrd.img-* ../initrd
mkfs.ext4 -q -d . ../disk 4G && cd .. && rm -r tree
"#;
const MACHINE: &str = "-accel tcg -m 1024 -nodefaults -display none -serial stdio
    -device virtio-rng-pci -kernel kernel -initrd initrd
    -netdev tap,id=nic,ifname=tap0,script=no,downscript=no
    -device virtio-net-pci,netdev=nic,mac=52:54:00:00:00:21,romfile=
    -drive if=virtio,format=raw,cache=unsafe,file=disk";
const FINGERPRINT: &str = "find /etc /root -type f ! -path '*provision*' | sort | xargs md5sum
    lsblk -o NAME,START,SIZE,UUID; pidof slurmd munged";

#[test]
fn a_node_is_imported_and_adopted_under_a_running_job_and_then_rolled() {
    let _turn = turn();
    let mut head = Head::stopped("");
    let slurm = Slurm::new(&head.network);
    slurm.start_as_the_sites_own("NodeName=old1 NodeAddr=192.0.2.21");
    let mut make = Command::new("sh");
    make.args(["-ec", MAKE_DISK]).current_dir(head.path(""));
    succeed((make.env("ROOT_IMAGE", base_root())).env("SLURM", slurm.path("")));
    let _machine = start_machine(&head);
    let sinfo = || slurm.run(&["sinfo", "-h", "-o", "%T"]);
    wait_until("old1 is up", || {
        ssh(&head, "true").is_some() && sinfo() == "idle\n"
    });
    let job = "until [ -e /tmp/finish ]; do sleep 2; done";
    slurm.run(&["sbatch", "--chdir=/tmp", "--wrap", job]);
    let job = || slurm.run(&["squeue", "-h", "--states=all", "-o", "%T"]);
    wait_until("the job runs", || job() == "RUNNING\n");
    let (before, own_conf) = (ssh(&head, FINGERPRINT).unwrap(), slurm.path("slurm.conf"));
    let conf = fs::read(&own_conf).unwrap();

    head.write(
        "nodes.csv",
        "Host;IP;MAC\r\nold1;192.0.2.21/24;52-54-00-00-00-21\r\n",
    );
    let sheet = head.path("nodes.csv");
    let site = head.run(&format!("import csv {} --head 192.0.2.1", sheet.display()));
    let site = site + "services: {dns: {forward: []}}\n" + &slurm.yaml_for_the_sites_own();
    head.write("site.yaml", site);
    head.start();
    let mut adopt = head.command("adopt old1 --yes");
    (head.network).run(|| succeed(adopt.env("PATH", head.path("bin"))));
    let status = head.reaches("old1", "ready", "");
    assert_eq!(status["batch"]["state"], "allocated");
    assert_eq!(
        ssh(&head, "systemctl is-active provision-agent").unwrap(),
        "active\n"
    );
    assert_eq!(ssh(&head, FINGERPRINT).unwrap(), before);

    head.run("rollout start old1 --method reboot --yes");
    wait_until("old1 is draining", || sinfo() == "draining\n");
    assert_eq!(job(), "RUNNING\n");
    ssh(&head, "touch /tmp/finish").unwrap();
    wait_until("the job has succeeded", || job() == "COMPLETED\n");
    wait_until("the rollout is done", || {
        let rollout = head.run("rollout status --json");
        assert!(!rollout.contains("halted"), "{rollout}");
        rollout.contains(r#""state":"done""#)
    });
    assert_ne!(
        head.node("old1")["report"]["boot"],
        status["report"]["boot"]
    );
    assert_eq!(slurm.run(&["srun", "--chdir=/", "hostname"]), "old1\n");
    assert_eq!(fs::read(own_conf).unwrap(), conf);
}

/// What the script printed, if it succeeded.
fn ssh(head: &Head, script: &str) -> Option<String> {
    let mut ssh = Command::new(head.path("bin/ssh"));
    ssh.args(["-oConnectTimeout=20", "old1", script]);
    let output = head.network.run(|| ssh.output().unwrap());
    (output.status.success()).then(|| String::from_utf8(output.stdout).unwrap())
}

fn start_machine(head: &Head) -> Background {
    for line in [
        "address flush dev eth0",
        "link add switch up type bridge",
        "link set eth0 master switch",
        "tuntap add tap0 mode tap",
        "link set tap0 master switch up",
    ] {
        head.nodes.ip(line);
    }
    let console = Path::new(env!("CARGO_TARGET_TMPDIR")).join("adopted-console.log");
    eprintln!("the console is in {}", console.display());
    let mut qemu = Command::new("qemu-system-x86_64");
    qemu.args(MACHINE.split_whitespace());
    qemu.args(["-append", "root=/dev/vda rw console=ttyS0"]);
    qemu.current_dir(head.path("")).stdin(Stdio::null());
    qemu.stdout(File::create(console).unwrap());
    head.nodes.run(|| Background::start(&mut qemu))
}
