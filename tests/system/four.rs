//! The reference site, from dark racks to nodes that report in. The daemon and the commands are
//! real; the 18 management modules and 252 blades are simulated. `scripts/demo four` shows this.

mod blade;
mod site;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, pipe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use provision::nodeset::fold;
use serde_json::Value;

use self::site::{Site, has};
use crate::support::head::Head;

/// Each reply to BOOTP wakes every blade that is asking, so the cost grows as the square of this.
const BOOTING_AT_ONCE: usize = 6;

#[test]
fn the_reference_site_comes_up_and_each_blade_that_cannot_is_named_with_its_cause() {
    println!("\nSIMULATED: 3 racks of 6 BladeCenters of 14 blades, all off, and no MAC known.");
    println!("The ports of r1c2 are off, the slot of r2c4b09 is empty, and r3c6's module is dead.");
    let site = Site::start();
    site.module(1, 2).chassis().external_ports[..2].fill(Some(false));
    site.module(2, 4).chassis().bays[8] = None;
    site.module(3, 6).chassis().dead = true;

    let (tell, power_events) = mpsc::channel();
    for (&place, module) in &site.modules {
        let tell = tell.clone();
        module.on_power(move |event| drop(tell.send((place, event))));
    }
    let (power_events, finished) = (Mutex::new(power_events), AtomicBool::new(false));
    let boot_blades = || {
        while !finished.load(Ordering::Relaxed) {
            let next = power_events.lock().recv_timeout(Duration::from_millis(100));
            if let Ok((place, event)) = next {
                blade::power_changed(&site, place, &event);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..BOOTING_AT_ONCE {
            scope.spawn(boot_blades);
        }
        let admin = scope.spawn(|| bring_up(&site.head)).join();
        finished.store(true, Ordering::Relaxed);
        admin.unwrap();
    });

    let status: Value = serde_json::from_str(&site.head.run("status --json")).unwrap();
    let mut by_state = BTreeMap::<_, Vec<_>>::new();
    for node in status["nodes"].as_array().unwrap() {
        let text = |key: &str| node[key].as_str().unwrap_or_default();
        let story = (text("state"), text("reason"));
        by_state.entry(story).or_default().push(text("name"));
    }
    assert_eq!(by_state.remove(&("ready", "")).unwrap().len(), 237);
    let causes = BTreeMap::from_iter(
        by_state
            .into_iter()
            .map(|(story, nodes)| (fold(nodes), story.1)),
    );
    assert_eq!(causes.len(), 2, "{causes:?}");
    has(causes["r2c4b09"], "its slot is empty");
    has(causes["r3c6b[01-14]"], "did not answer");
    // Only the real scripts look at a disk.
    has(
        &site.head.run("log r1c1b01"),
        "erasing sda (local, 102400 MiB",
    );
}

fn bring_up(head: &Head) {
    let found = watch(head, "discover", 1);
    has(&found, "r2c4b09: its slot is empty");
    has(&found, "r3c6b[01-14]: its manager did not answer");
    let warning = found
        .lines()
        .find(|line| line.contains("ports of r1c2 are off"));
    let fix = warning.unwrap().split('`').nth(1).unwrap();
    watch(head, &(fix.replace("provision ", "") + " --yes"), 0);

    let installed = watch(head, "install @profile:js20 --yes --wait", 1);
    has(
        &installed,
        "r2c4b09: `discover` found no MAC for it: its slot is empty",
    );
    has(
        &installed,
        "r3c6b[01-14]: `discover` found no MAC for it: its manager did not answer",
    );
    assert!(!installed.contains("warning"));
    watch(head, "status", 0);
}

/// Shows all that a command prints as it comes, and returns it.
fn watch(head: &Head, arguments: &str, status: i32) -> String {
    println!("\n[simulated site] $ provision {arguments}");
    let (output, input) = pipe().unwrap();
    let mut command = head.command(arguments);
    command.stdout(input.try_clone().unwrap()).stderr(input);
    let mut child = command.spawn().unwrap();
    drop(command);
    let mut printed = String::new();
    for line in BufReader::new(output).lines().map(Result::unwrap) {
        println!("{line}");
        printed += &(line + "\n");
    }
    assert_eq!(child.wait().unwrap().code(), Some(status));
    printed
}
