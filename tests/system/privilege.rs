//! The daemon as a user that has only what `packaging/provision.service` gives it.

use std::fs::{self, Permissions};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::Command;
use std::time::Duration;

use nix::unistd::User;
use testkit::head::{Head, ROOT_HASH, SITE, write_netboot_tools};
use testkit::simulators::blade::{Blade, GOOD_REPORT, HEAD_URL};
use testkit::{Slurm, eventually, has, succeed};

use crate::builds::build_image;
use crate::mirror::packages;

const UNIT: &str = include_str!("../../packaging/provision.service");
/// No account has this id.
const DAEMON: u32 = 64_067;

fn setting(key: &str) -> &str {
    let mut lines = UNIT.lines().filter_map(|line| line.split_once('='));
    lines.find(|(name, _)| *name == key).unwrap().1
}

/// What systemd does for the unit, as words before a command.
fn as_the_unit(user: u32) -> String {
    let set = |key| {
        let names = setting(key).to_lowercase();
        format!("-all,{}", names.replace("cap_", "+").replace(' ', ","))
    };
    let (ambient, bounding) = (set("AmbientCapabilities"), set("CapabilityBoundingSet"));
    format!(
        "setpriv --reuid {user} --regid {DAEMON} --clear-groups --no-new-privs \
         --inh-caps {ambient} --ambient-caps {ambient} --bounding-set {bounding}"
    )
}

fn behind(head: &Head, prefix: &str, arguments: &str) -> Command {
    head.command_behind(&Vec::from_iter(prefix.split_whitespace()), arguments)
}

/// With an empty state folder, as the package leaves it.
fn packaged(site: &str, user: u32) -> Head {
    let head = Head::stopped(site);
    fs::set_permissions(head.path(""), Permissions::from_mode(0o755)).unwrap();
    empty_state(&head, user);
    write_netboot_tools(&head.path("state"));
    let mut chown = Command::new("chown");
    chown.args(["-R", &format!("{user}:{DAEMON}")]);
    succeed(chown.arg(head.path("state/netboot")));
    head
}

fn empty_state(head: &Head, user: u32) {
    let state = head.path("state");
    fs::remove_dir_all(&state).unwrap();
    fs::create_dir(&state).unwrap();
    fs::set_permissions(&state, Permissions::from_mode(0o750)).unwrap();
    chown(state, Some(user), Some(DAEMON)).unwrap();
}

fn as_careful_root(head: &Head, arguments: &str) {
    let prefix = ["sh", "-c", "umask 077; exec \"$@\"", "sh"];
    succeed(&mut head.command_behind(&prefix, arguments));
    let mut find = Command::new("find");
    find.arg(head.path("state"));
    let strays = succeed(find.args(["!", "-uid", &DAEMON.to_string()]));
    assert_eq!(strays, "", "after `{arguments}`");
}

fn assert_unprivileged(head: &Head) {
    let status = fs::read_to_string(format!("/proc/{}/status", head.pid())).unwrap();
    has(&status, &format!("Uid:\t{DAEMON}\t{DAEMON}\t{DAEMON}\t"));
    // CAP_NET_BIND_SERVICE
    has(&status, "CapPrm:\t0000000000000400\n");
}

#[test]
fn it_installs_a_node_with_one_capability_and_tells_systemd_how_it_is() {
    let users = "users: {alice: {uid: 2001}}\n";
    let mut head = packaged(&(SITE.to_owned() + users), DAEMON);
    build_image(&head);
    let manager = SocketAddr::from_abstract_name("manager").unwrap();
    let manager = (head.network).run(|| UnixDatagram::bind_addr(&manager).unwrap());
    (manager.set_read_timeout(Some(Duration::from_secs(60)))).unwrap();
    let told = || {
        let mut message = [0; 100];
        let length = manager.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length]).into_owned()
    };
    let mut serve = behind(&head, &as_the_unit(DAEMON), "serve");
    serve.env("NOTIFY_SOCKET", "@manager");
    head.start_by(serve);
    assert_eq!(told(), "READY=1");
    assert_unprivileged(&head);
    has(&head.log(), "serving LDAPS");

    head.run("install n01 --yes");
    let n01 = Blade::new(&head.nodes, 1);
    n01.report_in(&n01.install(), "one", GOOD_REPORT);
    head.reaches("n01", "ready", "");

    let reload = setting("ExecReload").split_once(' ').unwrap().1;
    let reloads = |site: &str| {
        head.write("site.yaml", site);
        let ended = behind(&head, &as_the_unit(DAEMON), reload).output();
        ended.unwrap().status.success()
    };
    assert!(!reloads("nodes: ["));
    assert!(reloads(&SITE.replace("n[01-03]", "n[01-04]")));
    assert_eq!(head.state("n04"), "declared");
    assert_eq!(head.warnings(), "");
    head.stop();
    assert_eq!(told(), "STOPPING=1");
}

#[test]
fn all_that_root_puts_in_the_state_folder_is_its_owners() {
    let site = SITE.replace("{env: ROOT_HASH}", "{file: secrets/root}")
        + "repos: {tools: {type: files, dir: tools/}, site: {type: rpm, dir: rpms/}}\n";
    let mut head = packaged(&site, DAEMON);
    head.write("secrets/root", ROOT_HASH);
    fs::set_permissions(head.path("secrets/root"), Permissions::from_mode(0o600)).unwrap();
    head.write("tools/flash", "one");
    fs::create_dir(head.path("rpms")).unwrap();
    packages::rpm(&head.path("rpms"), "demo", "1");
    build_image(&head);
    build_image(&head);
    as_careful_root(&head, "mirror sync");
    head.write("tools/flash", "second");
    as_careful_root(&head, "mirror sync tools");
    as_careful_root(&head, "mirror rollback tools");

    // Root's own `serve` becomes the owner's.
    head.start();
    assert_unprivileged(&head);
    has(&head.messages("install n01 --yes", 1), "Permission denied");
    head.stop();
    // The last to close a database removes its journal, which the next reader makes again.
    let database = rusqlite::Connection::open(head.path("state/state.db")).unwrap();
    database.execute_batch("SELECT * FROM nodes").unwrap();
    drop(database);
    let backup = head.path("backup").display().to_string();
    for command in ["image gc", "mirror gc", &format!("backup --full {backup}")] {
        as_careful_root(&head, command);
    }

    empty_state(&head, DAEMON);
    fs::remove_dir_all(head.path("secrets")).unwrap();
    fs::remove_file(head.path("site.yaml")).unwrap();
    as_careful_root(&head, &format!("restore {backup}"));
    assert_eq!(fs::metadata(head.path("site.yaml")).unwrap().uid(), 0);
    head.start_by(behind(&head, &as_the_unit(DAEMON), "serve"));
    head.run("install n01 --yes");
    let n01 = Blade::new(&head.nodes, 1);
    n01.install();
    let flash = n01.as_user(&format!("{HEAD_URL}/mirror/tools/flash"), None);
    assert_eq!(flash, (200, "one".into()));
    has(&head.run("history --last 1"), "install n01");
    assert_eq!(head.warnings(), "");
}

#[test]
fn a_link_in_the_state_folder_does_not_lead_roots_gc_to_roots_files() {
    let head = packaged(SITE, DAEMON);
    head.write("private/precious", "");
    as_careful_root(&head, "mirror gc");
    symlink(head.path("private"), head.path("state/mirror/v1/partial")).unwrap();
    has(&head.messages("mirror gc", 1), "Permission denied");
    assert!(head.path("private/precious").exists());
}

/// As with `packaging/slurm/slurm.conf`.
#[test]
fn as_slurms_user_it_hands_a_node_over_with_no_sudo() {
    let user = User::from_name("slurm").unwrap().unwrap().uid.as_raw();
    let mut head = packaged(SITE, user);
    build_image(&head);
    // n01's slurmd would answer for the other two.
    head.nodes.ip("address del 192.0.2.12/24 dev eth0");
    head.nodes.ip("address del 192.0.2.13/24 dev eth0");
    let slurm = Slurm::new(&head.network);
    chown(slurm.path(""), None, Some(DAEMON)).unwrap();
    fs::set_permissions(slurm.path(""), Permissions::from_mode(0o775)).unwrap();
    let key = head.path("munge.key");
    fs::copy(slurm.path("munge.key"), &key).unwrap();
    chown(&key, Some(user), None).unwrap();
    // The controller is started from outside, as systemd would, when the daemon asks.
    let (asked, conf) = (slurm.path("restart"), slurm.path("slurm.conf"));
    let batch = serde_json::json!({
        "type": "slurm", "manage": "all", "server": "head", "config": conf, "confine": false,
        "reload": format!("touch {}", asked.display()), "munge_key": {"file": key},
        "settings": ["SlurmdTimeout=45"],
    });
    head.write("site.yaml", format!("{SITE}batch: {batch}\n"));
    let prefix = format!("{} {}", slurm.beside(), as_the_unit(user));
    head.start_by(behind(&head, &prefix, "serve"));
    eventually("a restart is asked for", || asked.exists().then_some(()));
    slurm.run(&[
        "slurmctld",
        "-L",
        slurm.path("slurmctld.log").to_str().unwrap(),
    ]);

    eventually("Slurm answers", || {
        head.node("n01")["batch"].is_object().then_some(())
    });
    head.run("install n01 --yes");
    has(&slurm.run(&["scontrol", "show", "node", "n01"]), "DRAIN");
    let n01 = Blade::new(&head.nodes, 1);
    n01.report_in(&n01.install(), "one", GOOD_REPORT);
    let _slurmd = slurm.boot("n01", &head.nodes, "192.0.2.1");
    assert_eq!(head.reaches("n01", "ready", "")["batch"]["state"], "idle");
}
