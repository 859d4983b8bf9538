//! Restarts by kexec: the scripts that the head serves, with stand-ins for `kexec` and `systemctl`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use testkit::head::IMAGE_PART;
use testkit::simulators::blade::{Blade, HEAD_URL, node_key, window_url};
use testkit::simulators::redfish::Vendor;
use testkit::{eventually, succeed};

use super::lab::Lab;
use super::{bios, has};
use crate::mirror::packages::shell;

const TOOLS: &str = "awk cat curl cut grep head mkdir od rm sort tail tr wc";
const FILES: &str = r#"mkdir -p tools run/provision etc/provision var/lib/provision boot/grub
    echo 02:00:00:0a:00:01 eth0 >var/lib/provision/boot-port
    touch boot/vmlinuz-6 boot/initrd-6 calls
    printf 'menuentry a {\n linux /vmlinuz-6 ro\n initrd /initrd-6\n}\n' >boot/grub/grub.cfg"#;
/// Keeps what it is given to load.
const KEXEC: &str = r#"[ "$2" != --load ] || cat "$3" >$ROOT/kernel
    [ "$2" != --load ] || cat "${4#*=}" >$ROOT/initrd"#;

/// `n01`, whose only programs are in `tools`.
struct Node {
    lab: Lab,
    root: PathBuf,
}

impl Node {
    fn new(lab: Lab, limits: &str) -> Self {
        let keys = format!("    kexec: true\n    limits: {{{limits}}}\n    checks:");
        lab.edit("    checks:", &keys);
        let root = lab.head.path("n01");
        shell(&root, FILES);
        for tool in TOOLS.split(' ') {
            symlink(format!("/usr/bin/{tool}"), root.join("tools").join(tool)).unwrap();
        }
        let node = Self { lab, root };
        let (_, ca) = node
            .blade()
            .as_user(&format!("{HEAD_URL}/node/v1/ca"), None);
        fs::write(node.root.join("etc/provision/head-ca.pem"), ca).unwrap();
        node.give("kexec", KEXEC);
        node.give("systemctl", "");
        // Only the shutdown ends the wait that follows `systemctl kexec`.
        node.give("sleep", "kill $PPID");
        node
    }

    fn with_manager(bios: &str, limits: &str) -> Self {
        let services = bios::small([Vendor::Dell; 3]);
        Self::new(bios::lab(false, services, [bios, "null", "null"]), limits)
    }

    fn give(&self, name: &str, body: &str) {
        let path = self.root.join("tools").join(name);
        let text = format!("#!/bin/sh\necho {name} \"$@\" >>$ROOT/calls\n{body}\n");
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }

    fn blade(&self) -> Blade<'_> {
        Blade::new(&self.lab.machines[0].network, 1)
    }

    fn read(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.root.join(file)).unwrap()).into_owned()
    }

    fn roll_out(&self, method: &str) {
        (self.lab.head).run(&format!("rollout start n01 --method {method} --yes"));
    }

    fn errand(&self) -> String {
        eventually("it has an errand", || {
            Some(self.lab.machines[0].post("hello", "")).filter(|it| it.starts_with("ATTEMPT="))
        })
    }

    /// Does its next errand, which must be this one, as its agent would.
    fn run(&self, task: &str) {
        let script = self.errand();
        has(&script, &format!("\nTASK='{task}'\n"));
        let script = script.replace(":/usr/sbin:/sbin", "");
        fs::write(
            self.root.join("script"),
            script.replace("patience=120", "patience=0"),
        )
        .unwrap();
        let mut agent = Command::new("/usr/bin/setpriv");
        let line = "/bin/sh $ROOT/script >$ROOT/run/provision/fields || :";
        agent.args(["--bounding-set=-sys_boot", "/bin/sh", "-c", line]);
        agent.env("PATH", self.root.join("tools"));
        agent.env("ROOT", &self.root);
        let machine = &self.lab.machines[0];
        machine.network.run(|| succeed(&mut agent));
        if let Ok(fields) = fs::read_to_string(self.root.join("run/provision/fields")) {
            machine.post("report", &fields);
        }
    }

    /// Does both errands of a reinstall. Returns the window that the loaded initrd names.
    fn netboot(&self) -> String {
        self.roll_out("reinstall");
        self.run("fetch");
        assert_eq!(self.lab.head.state("n01"), "armed");
        self.run("netboot");
        let unpack = "(cpio --quiet -t <added && cpio --quiet -i --to-stdout <added) >unpacked";
        let initrd = fs::read(self.root.join("initrd")).unwrap();
        let name = initrd.windows(15).rposition(|it| it == b"kexec-arguments");
        let start = name.unwrap() - 110;
        assert_eq!(start % 4, 0);
        fs::write(self.root.join("added"), &initrd[start..]).unwrap();
        shell(&self.root, unpack);
        window_url(&self.read("unpacked")).unwrap()
    }

    /// Installs it, with `said` about its kernel. Returns whether it was to start that by kexec.
    fn install(&mut self, window: &str, said: &str) -> bool {
        let step = |action, body| {
            let (status, text) = self.blade().as_root(&format!("{window}/{action}"), body);
            assert_eq!(status, 200, "{action}: {text}");
            text
        };
        has(&step("script", None), "\nKEXEC=yes\n");
        step("erase", Some("disk vda"));
        let key = node_key(&step("secrets", None));
        let answer = step("kexec", Some(said));
        step("done", Some(""));
        self.lab.machines[0].key = key;
        self.lab.machines[0].boots += 1;
        !answer.is_empty()
    }

    fn gives_way(&self, why: &str) {
        let line = format!("it goes through its firmware, because {why}");
        eventually(&line, || {
            self.lab.head.run("log n01").contains(&line).then_some(())
        });
    }

    /// Waits until its manager has started it so often, and returns which of those were netboots.
    fn starts(&self, count: usize) -> Vec<bool> {
        eventually("its manager starts it", || {
            Some(self.lab.bmcs[0].lock().starts.clone()).filter(|all| all.len() >= count)
        })
    }
}

fn plain(limits: &str) -> Node {
    Node::new(Lab::new(false, |_, site| site), limits)
}

#[test]
fn a_reinstall_needs_no_firmware_and_shows_users_no_token() {
    let mut node = plain("");
    let window = node.netboot();
    assert_eq!(node.read("kernel"), IMAGE_PART);
    let calls = node.read("calls");
    has(
        &calls,
        "--command-line=BOOTIF=01-02-00-00-0a-00-01 provision.ca=",
    );
    has(&calls, "\nsystemctl kexec\n");
    assert!(!calls.contains(window.rsplit('/').next().unwrap()));
    assert!(!node.root.join("run/provision/kexec").exists());
    let secrets = format!("{window}/secrets");
    assert_eq!(node.blade().as_user(&secrets, None).0, 403);

    for loader in ["ipxe", "grub/grub.cfg"] {
        let (status, text) = node
            .blade()
            .as_user(&format!("{HEAD_URL}/boot/{loader}"), None);
        assert!(status == 200 && !text.contains("/window/"), "{text}");
    }

    node.lab.head.restart();
    assert!(node.install(&window, ""));
    node.lab.reach("done: done");
    assert_eq!(node.blade().as_root(&secrets, None).0, 403);
}

#[test]
fn a_hello_closes_the_window_and_the_reboot_that_follows_has_its_attempt() {
    let mut node = plain("attempts: 1");
    let window = node.netboot();
    has(&node.errand(), "$(reboot ");
    assert_eq!(
        node.blade().as_root(&format!("{window}/script"), None).0,
        403
    );
    node.gives_way("its old system still runs after the kexec");
    let second = node.blade().netboot().unwrap();
    assert_ne!(second, window);
    assert!(!node.install(&second, ""));
    node.lab.reach("done: done");
}

#[test]
fn each_failure_on_the_node_ends_in_a_real_reboot() {
    let mut node = plain("");
    let falls_back = |node: &mut Node, method, tasks: &[&str], why: &str| {
        node.roll_out(method);
        tasks.iter().for_each(|task| node.run(task));
        node.gives_way(&format!("its kexec failed: {why}"));
        has(&node.errand(), "$(reboot ");
        node.lab.boot(0);
        node.lab.reach("done: done");
    };
    let both = ["fetch", "netboot"];

    node.give("systemctl", "echo refused; exit 1");
    falls_back(&mut node, "reinstall", &both, "systemctl kexec: refused");
    assert!(node.read("calls").ends_with("--unload\n"));

    node.give("kexec", "echo Key was rejected >&2; exit 1");
    let rejected = "the kernel was not loaded: Key was rejected";
    falls_back(&mut node, "reboot", &["own-kernel"], rejected);

    // The head's certificate is now a stranger's.
    let other = "openssl req -x509 -newkey ed25519 -nodes -keyout key -subj /CN=other \
        -out etc/provision/head-ca.pem";
    shell(&node.root, other);
    let untrusted = "it cannot fetch the kernel: curl: (60)";
    falls_back(&mut node, "reinstall", &["fetch"], untrusted);

    fs::remove_file(node.root.join("tools/kexec")).unwrap();
    falls_back(&mut node, "reinstall", &["fetch"], "it lacks kexec-tools");
}

#[test]
fn a_netboot_that_never_calls_home_is_power_cycled_into_the_netboot() {
    let node = Node::with_manager("null", "");
    let window = node.netboot();
    assert_eq!(node.lab.bmcs[0].lock().starts, [false; 0]);
    node.lab.edit("limits: {}", "limits: {kexec: 1s}");
    assert_eq!(node.starts(1), [true]);
    node.gives_way("its kexec did not end within `limits.kexec`");
    assert_eq!(
        node.blade().as_root(&format!("{window}/script"), None).0,
        403
    );
    assert_eq!(node.lab.standing(), "running: changing");
}

#[test]
fn a_system_that_never_signs_in_is_power_cycled_after_a_reboot_and_after_an_install() {
    let mut node = Node::with_manager("null", "kexec: 1s");
    node.roll_out("reboot");
    node.run("own-kernel");
    has(
        &node.read("calls"),
        "--command-line=BOOT_IMAGE=/vmlinuz-6 ro\n",
    );
    assert_eq!(node.starts(1), [false]);
    node.lab.machines[0].boots += 1;
    node.lab.reach("done: done");

    node.lab.head.run("install n01 --yes --no-power");
    let window = node.blade().netboot().unwrap();
    assert!(node.install(&window, ""));
    assert_eq!(node.starts(2), [false, false]);
    assert_eq!(node.lab.head.state("n01"), "rebooting");
}

#[test]
fn pending_bios_settings_get_the_firmware() {
    let mut node = Node::with_manager("{LogicalProc: Disabled}", "");
    node.lab.head.run("bios n01 --stage --yes");
    bios::reaches(&node.lab.head, "n01", "pending");
    node.roll_out("reboot");
    has(&node.errand(), "$(reboot ");
    node.gives_way("BIOS settings are pending");
    node.lab.machines[0].boots += 1;
    node.lab.reach("done: done");

    node.lab.head.run("install n01 --yes --no-power");
    let window = node.blade().netboot().unwrap();
    assert!(!node.install(&window, ""));
    assert_eq!(node.read("calls"), "");
}

#[test]
fn an_installer_that_cannot_load_the_kernel_reboots() {
    let mut node = plain("");
    node.lab.head.run("install n01 --yes --no-power");
    let window = node.blade().netboot().unwrap();
    assert!(!node.install(&window, "failed it has no GRUB menu"));
    node.gives_way("its kexec failed: it has no GRUB menu");
}
