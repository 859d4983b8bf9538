//! A rack that is switched on at once, while packets are lost or the daemon is killed.

use std::process::Command;
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use testkit::head::{Head, SITE};
use testkit::{eventually, has, succeed};

use super::blade::PatientBlade;

const BLADES: u8 = 28;
/// What a blade needs to come up if nothing fails.
const EXCHANGES: usize = 14;
const KILLS: usize = 10;

fn armed_rack() -> Head {
    let site = SITE
        .replace("n[01-03]", &format!("n[01-{BLADES}]"))
        .replace("overrides:\n  n03: {boot: memory}\n", "")
        // A kill as the initrd ends costs an attempt.
        .replace(
            "cpus: 1\n",
            &format!("cpus: 1\n    limits: {{attempts: {}}}\n", KILLS + 1),
        );
    let head = Head::serving(&site);
    for number in 4..=BLADES {
        (head.nodes).ip(&format!("address add 192.0.2.{}/24 dev eth0", 10 + number));
    }
    head.run("install @profile:compute --yes");
    head
}

/// Every blade must be installed once, and be ready.
fn storm(head: &mut Head, pace: &(dyn Fn() + Sync), meanwhile: impl FnOnce(&mut Head)) {
    let nodes = &head.nodes.clone();
    thread::scope(|scope| {
        let come_up =
            |number| scope.spawn(move || nodes.run(|| PatientBlade { number, pace }.come_up()));
        let blades = Vec::from_iter((1..=BLADES).map(come_up));
        meanwhile(head);
        for blade in blades {
            assert_eq!(blade.join().unwrap(), 1);
        }
    });
    // What was acknowledged is on disk.
    head.restart();
    let ready = head.run("status @state:ready --json");
    assert_eq!(
        ready.matches(r#""state":"ready""#).count(),
        usize::from(BLADES)
    );
    let log = head.run("log @profile:compute");
    assert_eq!(
        log.matches(" installed\n").count(),
        usize::from(BLADES),
        "{log}"
    );
}

#[test]
fn no_blade_is_lost_with_one_packet_in_twenty() {
    const LOSS: &str = "table ip loss { chain input {
        type filter hook input priority 0
        numgen random mod 20 0 counter drop
    }; }";
    let mut head = armed_rack();
    for end in [&head.network, &head.nodes] {
        end.run(|| succeed(Command::new("nft").arg(LOSS)));
    }
    storm(&mut head, &|| (), |_| ());
    for end in [&head.network, &head.nodes] {
        let rules = end.run(|| succeed(Command::new("nft").args(["list", "ruleset"])));
        has(&rules, "counter packets ");
        assert!(!rules.contains("packets 0 "), "{rules}");
    }
}

/// `PROVISION_SEED` chooses other moments.
#[test]
fn kill_9_at_random_moments_installs_no_blade_twice_and_forgets_none() {
    let seed = std::env::var("PROVISION_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    // The blades get so many exchanges for each kill, so that no kill comes after the storm.
    let (allowed, more) = (Mutex::new(0), Condvar::new());
    let pace = || {
        let mut allowed = allowed.lock();
        let waited = more.wait_while_for(&mut allowed, |left| *left == 0, Duration::from_secs(90));
        assert!(!waited.timed_out());
        *allowed -= 1;
    };
    let allow = |exchanges: usize| {
        *allowed.lock() = exchanges;
        more.notify_all();
    };
    storm(&mut armed_rack(), &pace, |head| {
        let most = usize::from(BLADES) * EXCHANGES / KILLS;
        for _ in 0..KILLS {
            allow(random.random_range(most * 3 / 4..=most));
            let begun = || (*allowed.lock() == 0).then_some(());
            eventually("the blades go on", || {
                // Finer than `eventually`, so that the last exchanges are still under way.
                let pause = |_| thread::sleep(Duration::from_micros(200));
                (0..5000).map(pause).find_map(|()| begun())
            });
            thread::sleep(Duration::from_micros(random.random_range(0..20_000)));
            head.restart();
        }
        allow(usize::MAX);
    });
}
