//! External ports that are off, and `chassis prepare`.

use serde_json::Value;
use testkit::simulators::bladecenter::{CD, DISK, NETWORK};

use super::{blade_site, blades, has};

#[test]
fn closed_ports_are_noticed_and_the_printed_command_opens_them_once_it_may() {
    let site = blade_site().replace("overrides:\n", "overrides:\n  c1b4: {protected: true}\n");
    let (head, [module, other]) = blades(&site);
    module.chassis().external_ports[..2].fill(Some(false));
    let sentence = "the external ports of c1 are off, so its blades cannot reach us";
    let said = head.messages("discover", 0);
    assert_eq!(said.lines().count(), 1, "{said}");
    has(&said, sentence);
    has(&head.messages("install c1b1,c2b1 --yes", 0), sentence);
    head.reaches("c1b1", "armed", sentence);
    assert_eq!(head.node("c2b1")["reason"], Value::Null);

    let fix = said.split('`').nth(1).unwrap();
    let fix = fix.strip_prefix("provision ").unwrap();
    module.chassis().writes.clear();
    other.chassis().writes.clear();
    let declined = head.network.run(|| head.command(fix).output().unwrap());
    assert_eq!(
        String::from_utf8_lossy(&declined.stdout),
        "c1b[2-3]: boot from network, CD, disk 0 (now CD, disk 0)\n\
         c1: enable the external ports of I/O module 1\n\
         c1: enable the external ports of I/O module 2\n\
         c1b[1-4]: give the blade the node's name\n"
    );
    assert_eq!(declined.status.code(), Some(1));
    assert!(module.chassis().writes.is_empty());

    has(&head.messages(&format!("{fix} --yes"), 0), "Made 8 changes");
    let mut chassis = module.chassis().clone();
    assert_eq!(chassis.external_ports[..2], [Some(true); 2]);
    assert_eq!(chassis.blade(3).boot_order, [NETWORK, CD, DISK, 0]);
    assert_eq!(chassis.blade(4).boot_order, [CD, DISK, 0, 0]);
    assert_eq!(chassis.blade(4).name, "c1b4");
    assert!(!chassis.blade(3).on && other.chassis().writes.is_empty());
    assert_eq!(head.node("c1b1")["reason"], Value::Null);
    has(&head.messages(fix, 0), "Nothing to change");
    assert_eq!(head.messages("discover", 0), "");
}

#[test]
fn one_module_can_be_left_closed_and_a_write_that_does_not_hold_is_an_error() {
    let (head, [module, _other]) = blades(&blade_site());
    module.chassis().external_ports[..2].fill(Some(false));
    module.chassis().forgetful = true;
    let said = head.messages("chassis prepare @c1 --yes", 1);
    has(
        &said,
        "error: c1: its manager took the request, but the ports are still off",
    );
    module.chassis().forgetful = false;
    head.run("chassis prepare @c1 --bay 2 --yes");
    assert_eq!(
        module.chassis().external_ports[..2],
        [Some(false), Some(true)]
    );
    has(
        &head.messages("discover", 0),
        "ports of I/O module 1 of c1 are off",
    );
    has(&head.messages("chassis prepare n01", 1), "has no blade");
    head.messages("chassis prepare", 2);
}
