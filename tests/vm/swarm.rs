//! Blades that install together give one another their image.

use testkit::room::shape;

use crate::rehearsal::{Kept, rehearse, small_inventory};

/// The head's link is then the limit, as in a room, and not the emulated processors.
const HEAD_KBIT: u32 = 16_000;

#[test]
fn three_blades_get_most_of_their_image_from_each_other_and_run_a_job() {
    let inventory = small_inventory(&[("n[01-02]", "n[01-03]")]);
    let lab = Kept::watched(rehearse(inventory.path()).arg("n[01-03]"), |network| {
        shape(&network, "net0", HEAD_KBIT);
    });
    let job = lab.run(&["timeout", "600", "srun", "-N3", "hostname"]);
    let mut names = Vec::from_iter(job.lines());
    names.sort();
    assert_eq!(names, ["n01", "n02", "n03"]);

    let share = |node: &&str| {
        let log = lab.run(&["provision", "log", node]);
        let line = log.lines().find(|line| line.contains("has the image"));
        let line = line.unwrap_or_else(|| panic!("{log}"));
        eprintln!("{line}");
        let percent = line.strip_suffix("% of that from peers").unwrap();
        percent.rsplit(' ').next().unwrap().parse::<u32>().unwrap()
    };
    assert!(names.iter().map(share).sum::<u32>() > 3 * 50);
    for node in names {
        let listening = lab.on(node, "cat /proc/net/tcp /proc/[0-9]*/comm || :");
        assert!(listening.contains(":0016 ") && !listening.contains("aria2"));
    }
}
