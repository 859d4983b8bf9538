//! `compare`, from reports, `ipmi_sim` and a simulated chassis.

use serde_json::{Value, json};
use testkit::has;
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::simulators::ipmi::{Bmc, Model, USUAL};

use super::commands::{module, serving, site};

fn rows(table: &str) -> Vec<String> {
    let row = |line: &str| {
        let cells = line
            .split("  ")
            .map(str::trim)
            .filter(|cell| !cell.is_empty());
        Vec::from_iter(cells).join("|")
    };
    table.lines().skip(1).map(row).collect()
}

#[test]
fn reports_show_the_odd_node_and_not_the_noise_in_memory_or_disk_names() {
    let head = Head::serving(SITE);
    has(&head.messages("compare", 0), "Nothing to compare");
    head.run("install n[01-03] --yes");
    let usual = format!("{GOOD_REPORT}part bios 2.1\npart infiniband_card MT_1\n");
    let noisy = usual.replace("1000000", "999000").replace("vda", "vdb");
    let odd = GOOD_REPORT.replace("1000000", "2000000") + "part bios 1.0\x1b[2J\n";
    for (number, report) in [(1, usual), (2, noisy), (3, odd)] {
        let blade = Blade::new(&head.nodes, number);
        blade.report_in(&blade.install(), "boot", &report);
    }
    let table = head.run("compare");
    assert_eq!(
        rows(&table),
        [
            "n03|memory|1953 MiB|975 MiB (2 nodes)",
            r"n03|bios|1.0\u{1b}[2J|2.1 (2 nodes)",
            "n03|infiniband_card|none|MT_1 (2 nodes)",
        ]
    );
    assert_eq!(head.run("compare n03"), table);
    has(
        &head.messages("compare n[01-02]", 0),
        "2 nodes, and found no difference",
    );
}

#[test]
fn managers_tell_firmware_by_profile_and_one_that_cannot_is_named() {
    let blades = site().replace(
        "{slot:02x}\", profile: compute",
        "{slot:02x}\", profile: blade",
    );
    let head =
        serving(&blades.replace("profiles:\n", "profiles:\n  blade: {extends: [compute]}\n"));
    let module = module(&head);
    let _bmcs = [(6231, 8), (6233, 9)].map(|(port, firmware)| {
        head.network
            .run(|| Bmc::of(Model { firmware, ..USUAL }, port, port, ""))
    });
    module.chassis().blade(3).firmware = "FW04100000".into();
    assert_eq!(
        rows(&head.run("compare")),
        [
            "b03|firmware|FW04100000|FW04310120 (13 nodes)",
            "n01|manager_firmware|9.08|no usual value",
            "n03|manager_firmware|9.09|no usual value",
        ]
    );
    module.chassis().bays[4] = None;
    let output = head.command("compare @c1 --json").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(
        serde_json::from_slice::<Value>(&output.stdout).unwrap(),
        json!({
            "differences": [{
                "nodes": ["b03"], "profile": "blade", "part": "firmware", "value": "FW04100000",
                "usual": {"value": "FW04310120", "count": 12},
            }],
            "compared": 13,
            "errors": [{"name": "b05", "error": "its slot is empty"}],
        })
    );
}
