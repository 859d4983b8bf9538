//! Jobs on the blades that came up.

use provision::nodeset::expand;
use testkit::eventually;

use super::blade;
use super::faults::CAUSES;
use super::site::{SCRIPTED_NAME, Site};
use super::stage::{narrate, show};
use crate::torque::Torque;

const FLAKY: &str = "r2c5b10";

/// The blades that take parallel jobs now.
fn on_myrinet(torque: &Torque) -> Vec<String> {
    let mut nodes = torque.nodes();
    nodes.retain(|_, node| node.get("properties") == "myrinet" && node.is("free"));
    nodes.into_keys().collect()
}

pub fn run(site: &Site) {
    let torque = &site.torque;
    show(&site.head, "batch apply", 0);
    // The drain is yet to come.
    let faults = CAUSES.iter().filter(|fault| fault.0 != "drained");
    let unfit = Vec::from_iter(faults.flat_map(|fault| expand(fault.1).unwrap()));
    let mut all = expand("r[1-3]c[1-6]b[01-14]").unwrap();
    all.retain(|name| !unfit.contains(name));
    all.sort();
    eventually("Torque knows which blades Myrinet sees", || {
        (on_myrinet(torque) == all).then_some(())
    });
    let nodes = torque.nodes();
    assert_eq!(nodes.len(), 252);
    assert!((nodes.iter()).all(|(name, node)| node.get("np") == "2" || name == SCRIPTED_NAME));
    let measured = site.head.node(SCRIPTED_NAME)["report"]["cpus"].to_string();
    assert_eq!(nodes[SCRIPTED_NAME].get("np"), measured);

    let parallel = |count: usize| format!("-q parallel -l nodes={count}");
    narrate(&format!("`qsub {}` runs.", parallel(all.len())));
    assert_eq!(torque.place(&parallel(all.len())), all);

    narrate(&format!(
        "The Myrinet card of {FLAKY} dies. Only serial jobs go there."
    ));
    blade::set_myrinet(site, FLAKY, false);
    let others = Vec::from_iter(all.iter().filter(|name| *name != FLAKY).cloned());
    eventually("Torque knows", || {
        (on_myrinet(torque) == others).then_some(())
    });
    let serial = format!("-q serial -l nodes={FLAKY}");
    assert_eq!(torque.place(&serial), [FLAKY]);
    assert_eq!(torque.place(&parallel(others.len())), others);
    let waiting = torque.submit("ada", &parallel(all.len())).unwrap();
    torque.assert_waits(&waiting, &serial);

    narrate("The card is reseated, and the job that needs every blade starts.");
    blade::set_myrinet(site, FLAKY, true);
    assert_eq!(torque.hosts_of(&waiting), all);
    torque.delete(&waiting);
}
