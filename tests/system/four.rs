//! The reference site, from dark racks to Torque, with faults planted in it. The daemon and the
//! commands are real; the 18 management modules and 252 blades are simulated, and so are Torque
//! and Maui, except in `just test-real`. `scripts/demo four` shows this.

mod blade;
mod faults;
mod jobs;
mod page;
mod site;
mod stage;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use provision::nodeset::fold;
use serde_json::Value;
use testkit::eventually;
use testkit::head::Head;

use self::faults::CAUSES;
use self::page::Page;
use self::site::{Site, has};
use self::stage::{narrate, show};

/// Each reply to BOOTP wakes every blade that is asking, so the cost grows as the square of this.
const BOOTING_AT_ONCE: usize = 6;
/// All but the empty slot and the dead module's.
const POWERED_ON: usize = 237;

#[test]
fn the_reference_site_comes_up_and_each_blade_that_cannot_is_named_with_its_cause() {
    narrate("SIMULATED: 3 racks of 6 BladeCenters of 14 blades, all off, and no MAC known.");
    let site = Site::start();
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
    let story = || {
        let page = Page::open(&site.head);
        narrate(&format!("Watch it in a browser: {}", page.link));
        discover(&site);
        install(&site);
        mend_myrinet(&site);
        jobs::run(&site);
        explain(&site, &page);
        stage::finale(&site.head, &page.link);
    };
    thread::scope(|scope| {
        for _ in 0..BOOTING_AT_ONCE {
            scope.spawn(boot_blades);
        }
        let admin = scope.spawn(story).join();
        finished.store(true, Ordering::Relaxed);
        admin.unwrap();
    });
}

fn discover(site: &Site) {
    faults::plant_in_hardware(site);
    let found = show(&site.head, "discover", 1);
    has(&found, "r2c4b09: its slot is empty");
    has(&found, "r3c6b[01-14]: its manager did not answer");
    let warning = found
        .lines()
        .find(|line| line.contains("ports of r1c2 are off"));
    let fix = warning.unwrap().split('`').nth(1).unwrap();
    show(&site.head, &(fix.replace("provision ", "") + " --yes"), 0);

    narrate("Someone resets the module of r2c2, which switches its ports off too.");
    site.module(2, 2).chassis().external_ports[..2].fill(Some(false));
}

fn install(site: &Site) {
    let head = &site.head;
    let said = show(head, "install @profile:js20 --yes", 1);
    let unbound = "`discover` found no MAC for it";
    has(&said, &format!("r2c4b09: {unbound}: its slot is empty"));
    has(&said, &format!("r3c6b[01-14]: {unbound}: its manager did"));
    has(&said, "the external ports of r2c2 are off");
    faults::cut_power(site);

    let _watch = stage::watch(head);
    let mut booted = 0;
    while booted < POWERED_ON {
        booted = eventually("another blade has done all that it will", || {
            Some(site.booted.load(Ordering::Relaxed)).filter(|&now| now > booted)
        });
    }
    eventually("all are handed over but the one with no MOM", || {
        let waiting = head.run("status @state:checking --json");
        (waiting.matches(r#""state":"checking""#).count() == 1).then_some(())
    });
    // Only the real scripts look at a disk.
    has(&head.run("log r1c1b01"), "erasing sda (local, 102400 MiB");
}

fn mend_myrinet(site: &Site) {
    narrate("With the stock Myrinet driver, every blade sees only itself.");
    site.head.is_diagnosed("r1c1b02", "probe_fails_everywhere");
    show(&site.head, "why r1c1b02", 0);
    narrate("The patched driver goes in. Myrinet then sees all but a few blades.");
    blade::patch_myrinet(site);
}

fn explain(site: &Site, page: &Page) {
    let head = &site.head;
    show(head, "drain r1c6b14 --reason noisy-fan", 0);
    narrate("Steps are overdue after 10 to 30 minutes. To spare the wait, that becomes 5 seconds.");
    site.run_out_of_patience();

    let expected: BTreeMap<String, String> =
        BTreeMap::from_iter(CAUSES.map(|(cause, nodes)| (cause.into(), nodes.into())));
    let mut told = None;
    eventually("each blade's cause is named", || {
        let found = causes(head);
        if told.as_ref() != Some(&found) && !stage::has_audience() {
            println!("{found:?}");
        }
        (*told.insert(found) == expected).then_some(())
    });
    for (cause, nodes) in CAUSES {
        let first = nodes.split([',', '-']).next().unwrap().replace('[', "");
        head.is_diagnosed(&first, cause);
        let answer = page.get(&format!("/api/v1/nodes/{first}/why"));
        has(&answer, &format!(r#""cause":"{cause}""#));
    }
    has(&page.get("/"), "<title>");
    for node in ["r2c2b01", "r3c1b01", "r1c4b11", "r2c6b01", "r2c5b11"] {
        show(head, &format!("why {node}"), 0);
    }
    let board = stage::one_frame(head);
    assert!(board.lines().all(|line| line.chars().count() <= 80));
    has(&board, "r1c4 ..S.......S...");
    has(&board, "r3c6 !!!!!!!!!!!!!!");
}

/// Each cause with its nodes. A node that has none must be ready.
fn causes(head: &Head) -> BTreeMap<String, String> {
    let status: Value = serde_json::from_str(&head.run("status --json")).unwrap();
    let mut causes = BTreeMap::<_, Vec<_>>::new();
    for node in status["nodes"].as_array().unwrap() {
        let cause = node["cause"].as_str().or(node["state"].as_str()).unwrap();
        (causes.entry(cause).or_default()).push(node["name"].as_str().unwrap());
    }
    causes.remove("ready");
    (causes
        .into_iter()
        .map(|(cause, nodes)| (cause.to_owned(), fold(nodes))))
    .collect()
}
