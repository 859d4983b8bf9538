//! `adopt`, by a real ssh to a real sshd. Only systemd's manager is stood in for.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::{Machine, Slurm, eventually, succeed};

use crate::installers::assert_has;

const OLD_NODE: &str = r#"
mount -t tmpfs none /root; mount -t sysfs -o ro none /sys
mkdir -p /run/upper /run/work /run/systemd/system /run/sshd
mount -t overlay -o lowerdir=/usr,upperdir=/run/upper,workdir=/run/work none /usr
printf '%s\n' '#!/bin/sh' 'case $* in *enable*) exec /usr/bin/systemctl --root=/ "$@" ;; esac' \
    'echo "$@" >>/run/calls' >/usr/local/bin/systemctl
chmod 755 /usr/local/bin/systemctl
id sshd || echo sshd:x:499:65534::/run/sshd:/bin/false >>/etc/passwd
rm -rf /etc/provision /etc/ssh/ssh_host_* /etc/ssh/sshd_config.d; : >/etc/ssh/sshd_config
ssh-keygen -q -t ecdsa -N '' -f /etc/ssh/ssh_host_ecdsa_key
/usr/sbin/sshd -E /var/log/sshd -o UsePAM=no -o AuthorizedKeysFile=/etc/admin.pub -o StrictModes=no
"#;
const FILES: &str = "find /etc /usr/local /root -xdev -type f | sort | xargs md5sum";
const AGENT: &str = "/usr/lib/provision/agent";

/// Nodes that another tool boots, with these lines in their profile.
fn site(settings: &str) -> String {
    let site = SITE.replace("    system: debian\n", "    boot: external\n");
    let site = site.replace("checks: {scratch: mountpoint -q /scratch}", settings);
    site.replace("n03: {boot: memory}", "n03: {role: retired}")
}

/// `n01`. The name `n02` leads to it too.
fn old_node(head: &Head) -> Machine {
    let mut keygen = Command::new("ssh-keygen");
    succeed((keygen.args(["-qt", "ed25519", "-N", "", "-f"])).arg(head.path("admin")));
    head.nodes.ip("link set eth0 address 02:00:00:0a:00:01");
    head.network.ip("neighbour flush all");
    head.nodes.ip("address del 192.0.2.12/24 dev eth0");
    let admin = fs::read_to_string(head.path("admin.pub")).unwrap();
    let node = Machine::start(&head.nodes, &[("admin.pub", &admin), ("motd", "theirs\n")]);
    node.run(OLD_NODE);
    let host_key = node.run("cat /etc/ssh/ssh_host_ecdsa_key.pub");
    head.write("known_hosts", format!("192.0.2.11 {host_key}\n"));
    let ssh = format!(
        "#!/bin/sh\nexec /usr/bin/ssh -F none -i {0}/admin -oUserKnownHostsFile={0}/known_hosts \
         -oHostName=192.0.2.11 \"$@\"\n",
        head.path("").display()
    );
    head.write("bin/ssh", ssh);
    fs::set_permissions(head.path("bin/ssh"), fs::Permissions::from_mode(0o755)).unwrap();
    eventually("sshd listens", || {
        node.succeeds("ss -Hltn | grep :22").then_some(())
    });
    node
}

fn adopt(head: &Head, arguments: &str, status: i32) -> String {
    let mut adopt = head.command(&format!("adopt {arguments}"));
    adopt.env("PATH", head.path("bin"));
    let output = head.network.run(|| adopt.output().unwrap());
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert_eq!(output.status.code(), Some(status), "{said}");
    said
}

#[test]
fn a_running_node_gets_only_the_agent_until_the_admin_asks_for_more() {
    let declared = "checks: {well: test ! -e /run/ill}\n    files: {/etc/motd: ours}";
    let head = Head::serving(&site(declared));
    let node = old_node(&head);
    let before = node.run(FILES);
    assert_has(&adopt(&head, "n01", 1), &["nothing was adopted"]);
    let said = adopt(&head, "n[01-03] --yes", 1);
    let refusals = [
        "\nn01: adopted\n",
        "n02: the machine that answers does not have the declared address",
        "n03: it is unmanaged or retired",
    ];
    assert_has(&said, &refusals);
    let states = ["n01", "n02"].map(|name| head.state(name));
    assert_eq!(states, ["ready", "unmanaged"]);
    let status = head.node("n01");
    assert!(status["image"].is_null() && status["config"]["state"] == "held");

    let after = node.run(FILES);
    let is_ours = |line: &&str| line.contains("/provision");
    let theirs = Vec::from_iter(after.lines().filter(|line| !is_ours(line)));
    assert_eq!(theirs.join("\n"), before);
    assert_eq!(node.run("stat -c %a /etc/provision/key"), "400");
    assert_has(&node.run("cat /run/calls"), &["restart provision-agent"]);
    node.run("test -L /etc/systemd/system/multi-user.target.wants/provision-hello.service");
    let key = node.run("cat /etc/provision/key");
    assert!(!(head.log() + &head.run("history")).contains(&key));

    head.apply(&site(&declared.replace("test ! -e", "test -e")));
    node.run(&format!("{AGENT} hello; {AGENT} report"));
    head.reaches("n01", "unhealthy", "`well`");
    assert_eq!(node.run("cat /etc/motd"), "theirs");

    head.apply(&site(declared));
    adopt(&head, "n01 --configure --yes", 0);
    assert_eq!(
        head.reaches("n01", "ready", "")["config"]["state"],
        "current"
    );
    let changed = node.run(FILES);
    let changed = changed.lines().filter(|line| !after.contains(line));
    let changed = changed.map(|line| line.split_once("  ").unwrap().1);
    assert_eq!(Vec::from_iter(changed), ["/etc/motd", "/etc/provision/key"]);

    // A later install brings back the host key that it had.
    head.write("site.yaml", SITE);
    head.run("apply --force");
    head.run("install n01 --yes");
    let blade = Blade::new(&head.nodes, 1);
    let secrets = blade.as_root(&format!("{}/secrets", blade.netboot().unwrap()), None);
    assert_has(&secrets.1, &[&node.run("cat /etc/ssh/ssh_host_ecdsa_key")]);
    assert_has(&adopt(&head, "n01 --yes", 1), &["it is armed"]);
}

#[test]
fn a_node_that_cannot_join_is_left_as_it_was() {
    let wrong_mac = site("").replace("02:00:00:0a:00:{n", "02:00:00:0b:00:{n");
    let head = Head::serving(&wrong_mac);
    let node = old_node(&head);
    let before = node.run(FILES);
    assert_has(
        &adopt(&head, "n01 --yes", 1),
        &["none of the declared MACs"],
    );
    assert_has(
        &adopt(&head, "n01 --yes --user nobody9", 1),
        &["Permission denied"],
    );

    // The head knows a node by the address that its requests come from.
    head.apply(&site(""));
    (head.nodes).ip("route add 192.0.2.1/32 dev eth0 src 192.0.2.13");
    assert_has(
        &adopt(&head, "n01 --yes", 1),
        &["192.0.2.13 is not the address"],
    );
    assert_eq!(node.run(FILES), before);
    assert_eq!(head.state("n01"), "unmanaged");
}

#[test]
fn the_sites_own_slurm_is_not_touched_and_yet_a_rollout_drains_the_node() {
    let mut head = Head::stopped("");
    let slurm = Slurm::new(&head.network);
    let node = old_node(&head);
    slurm.start_as_the_sites_own("NodeName=n01 NodeAddr=192.0.2.11");
    let _slurmd = slurm.boot("n01", &head.nodes, "192.0.2.1");
    // Some versions leave a reason behind when they resume a node.
    let sinfo =
        || (slurm.run(&["sinfo", "-h", "-o", "%T %E"])).replace("provision: resuming", "none");
    eventually("n01 is idle", || (sinfo() == "idle none\n").then_some(()));
    head.write("site.yaml", site("") + &slurm.yaml_for_the_sites_own());
    head.start();

    adopt(&head, "n01 --yes", 0);
    assert_eq!(head.reaches("n01", "ready", "")["batch"]["state"], "idle");
    let log = fs::read_to_string(slurm.path("slurmctld.log")).unwrap();
    assert!(!log.contains("provision"), "{log}");
    assert!(!slurm.path("provision-nodes.conf").exists());

    node.run("printf '#!/bin/sh\\n: >/run/rebooted' >/usr/local/bin/reboot; chmod 755 /usr/local/bin/reboot");
    head.run("rollout start n01 --method reboot --yes");
    let round = format!("PATH=/usr/local/bin:$PATH; {AGENT} hello; {AGENT} report");
    eventually("n01 is told to reboot", || {
        (node.succeeds(&format!("{round}; test -e /run/rebooted"))).then_some(())
    });
    assert_eq!(sinfo(), "drained provision: rollout\n");
    node.run("echo next >/run/boot; mount --bind /run/boot /proc/sys/kernel/random/boot_id");
    node.run(&round);
    eventually("the rollout is done", || {
        let status = head.run("rollout status --json");
        (status.contains(r#""state":"done""#) && sinfo() == "idle none\n").then_some(())
    });
}

#[test]
fn a_node_of_ours_that_lost_its_key_stays_ours_unless_another_tool_has_reinstalled_it() {
    for is_ours in [true, false] {
        let head = Head::serving(&SITE.replace(
            "    system: debian\n",
            "    system: debian\n    limits: {silence: 3s}\n",
        ));
        head.run("install n01 --yes");
        let blade = Blade::new(&head.nodes, 1);
        blade.report_in(&blade.install(), "boot-1", GOOD_REPORT);
        let image = head.reaches("n01", "offline", "")["image"].clone();
        assert!(image.is_string());
        let node = old_node(&head);
        node.run("mkdir -p /var/lib/provision; : >/var/lib/provision/installed");
        if is_ours {
            node.run("echo 'platform=other boot=1' >/var/lib/provision/installed");
        }
        adopt(&head, "n01 --yes", 0);
        let status = head.node("n01");
        assert_eq!(status["image"] == image, is_ours, "{status}");
        assert_eq!(node.succeeds("test -e /etc/provision/keep-clock"), !is_ours);
    }
}
