//! Nodes whose turn is near stay in touch, so that none waits a minute for its next hello.

use testkit::eventually;

use super::has;
use super::lab::Lab;

#[test]
fn the_next_node_is_kept_near_and_no_other() {
    let mut lab = Lab::new(false, |_, site| site);
    let hello = |lab: &Lab, at: usize| lab.machines[at].post("hello", "can_wait yes\n");
    let is_kept_near = |script: &str| {
        script
            .lines()
            .next()
            .is_some_and(|it| it.ends_with("/soon"))
    };
    assert!(!is_kept_near(&hello(&lab, 1)));

    lab.head.run("rollout start n[01-03] --method reboot --yes");
    eventually("the canary has its errand", || {
        lab.machines[0].greet().then_some(())
    });
    assert!(is_kept_near(&hello(&lab, 1)));
    assert!(!is_kept_near(&hello(&lab, 2)));
    // At boot sshd waits for the answer, and an older agent would not come back sooner.
    assert!(!is_kept_near(&lab.machines[1].post("hello", "")));

    lab.boot(0);
    let errand = eventually("the second has its errand", || {
        Some(hello(&lab, 1)).filter(|script| !is_kept_near(script))
    });
    has(&errand, "$(reboot ");
    lab.reach("done: done done done");
    assert!(!is_kept_near(&hello(&lab, 2)));
}
