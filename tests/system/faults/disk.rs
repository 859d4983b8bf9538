//! A state folder whose disk is full, or whose database is damaged.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use testkit::head::{Head, ROOT_HASH, SITE, write_netboot_tools};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::{eventually, has};

use crate::builds::build_image;
use crate::hardware::commands;

/// A small file system, which only this thread and what it starts can see.
struct Disk(PathBuf);

impl Disk {
    fn mount(folder: PathBuf) -> Self {
        let none = None::<&str>;
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_SLAVE, none).unwrap();
        let options = Some("size=4m,mode=750");
        mount(none, &folder, Some("tmpfs"), MsFlags::empty(), options).unwrap();
        write_netboot_tools(&folder);
        Self(folder)
    }

    fn fill(&self) {
        let mut filler = File::create(self.0.join("filler")).unwrap();
        let error = io::copy(&mut io::repeat(0).take(8 << 20), &mut filler).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.0.join("filler")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = umount2(&self.0, MntFlags::MNT_DETACH);
    }
}

#[test]
fn on_a_full_disk_nothing_is_acknowledged_nodes_still_boot_and_it_all_goes_on_afterwards() {
    let mut head = Head::stopped(&SITE.replace("boot: memory", "boot: disk"));
    let disk = Disk::mount(head.path("state"));
    build_image(&head);
    head.start();
    let nodes = head.nodes.clone();
    let [n01, n02, n03] = [1, 2, 3].map(|number| Blade::new(&nodes, number));
    head.run("install n[01-02] --yes");
    n01.report_in(&n01.install(), "one", GOOD_REPORT);
    let window = n02.netboot().unwrap();
    let erase = || n02.as_root(&format!("{window}/erase"), Some("disk vda")).0;

    disk.fill();
    for _before_and_after_a_crash in 0..2 {
        has(&head.messages("install n03 --yes", 1), "nothing was armed");
        assert_eq!(erase(), 503);
        has(&head.warnings(), "disk is full");
        assert_eq!((n01.netboot(), n03.netboot()), (None, None));
        head.write("site.yaml", SITE);
        has(&head.messages("apply", 1), "cannot store the inventory");
        head.restart();
    }
    assert_eq!(erase(), 503);

    disk.free();
    eventually("it may erase", || (erase() == 200).then_some(()));
    assert!(!head.warnings().contains("disk is full"));
    head.restart();
    let states = ["n01", "n02", "n03"].map(|name| head.state(name));
    assert_eq!(states, ["ready", "installing", "declared"]);
}

#[test]
fn on_a_full_disk_a_cancel_and_a_power_off_hold_and_nothing_else_is_shown() {
    let mut head = Head::stopped(
        &commands::site().replace("    cpus: 1\n", "    cpus: 1\n    admin_keys: [key.pub]\n"),
    );
    head.write("key.pub", "ssh-ed25519 AAAA admin\n");
    head.write("community", testkit::simulators::bladecenter::COMMUNITY);
    let disk = Disk::mount(head.path("state"));
    build_image(&head);
    head.start();
    let (module, nodes) = (commands::module(&head), head.nodes.clone());
    let [n01, n02] = [1, 2].map(|number| Blade::new(&nodes, number));
    head.run("install n[01-02] --yes --no-power");
    head.run("power on b01");
    let url = n01.netboot().unwrap() + "/erase";

    disk.fill();
    assert_eq!(n01.as_root(&url, Some("disk vda")).0, 503);
    has(
        &head.messages("boot b02 --once rescue --yes", 1),
        "nothing was armed",
    );
    has(&head.messages("replace n01", 1), "disk is full");
    has(&head.messages("install --cancel n02", 0), "disarmed");
    head.run("power off b01");
    let states = |head: &Head| ["n01", "n02", "b02"].map(|name| head.state(name));
    assert_eq!(states(&head), ["booting", "declared", "declared"]);

    head.kill();
    disk.free();
    head.start();
    assert_eq!(states(&head), ["booting", "declared", "declared"]);
    assert_eq!(n02.netboot(), None);
    assert!(!module.chassis().blade(1).on && !module.chassis().blade(2).on);
    // The cancel is not held against the next install.
    head.run("install n02 --yes");
    head.restart();
    assert!(n02.netboot().is_some());
}

#[test]
fn a_log_that_cannot_be_written_stops_nothing() {
    // The missing file is a warning at the start.
    let mut head = Head::stopped(&SITE.replace("{env: ROOT_HASH}", "{file: hash}"));
    head.start_by(head.command_behind(&["sh", "-c", "exec \"$@\" 2>/dev/full", "sh"], "serve"));
    head.write("hash", ROOT_HASH);
    head.run("install n01 --yes");
    Blade::new(&head.nodes, 1).install();
    assert_eq!(head.state("n01"), "rebooting");
}

#[test]
fn a_damaged_database_is_refused_left_as_it_is_and_restored() {
    let mut head = Head::serving(SITE);
    head.run("install n01 --yes");
    let key = Blade::new(&head.nodes, 1).install();
    let backup = head.path("backup").display().to_string();
    head.run(&format!("backup --full {backup}"));
    head.stop();
    let path = head.path("state/state.db");
    // Closing it moves all that is in the journal to the file.
    let run = |sql| {
        (rusqlite::Connection::open(&path)
            .unwrap()
            .execute_batch(sql))
        .unwrap()
    };
    run("SELECT * FROM nodes");
    let whole = fs::read(&path).unwrap();
    let file = || File::options().write(true).open(&path).unwrap();
    let last_page = whole.len() as u64 - 4096;
    let damages: [&dyn Fn(); 6] = [
        &|| file().set_len(0).unwrap(),
        &|| file().set_len(8192).unwrap(),
        &|| file().write_all_at(b"not a database", 0).unwrap(),
        // It belongs to the timeline, which a start does not otherwise read.
        &|| file().write_all_at(&[0xff; 4096], last_page).unwrap(),
        &|| run("UPDATE nodes SET record = substr(record, 1, 50)"),
        &|| run("UPDATE inventories SET sources = ''"),
    ];
    for damage in damages {
        fs::write(&path, &whole).unwrap();
        damage();
        let damaged = fs::read(&path).unwrap();
        for serve in ["serve", "serve --apply"] {
            let mut serve = head.command_behind(&["timeout", "60"], serve);
            let refusal = head.network.run(|| serve.output().unwrap());
            has(
                &String::from_utf8_lossy(&refusal.stderr),
                "`provision restore BACKUP`",
            );
            assert_eq!(refusal.status.code(), Some(1));
        }
        assert!(fs::read(&path).unwrap() == damaged);
    }

    fs::rename(head.path("state"), head.path("damaged")).unwrap();
    head.run(&format!("restore {backup}"));
    head.start();
    Blade::new(&head.nodes, 1).report_in(&key, "one", GOOD_REPORT);
    assert_eq!(head.state("n01"), "ready");
}
