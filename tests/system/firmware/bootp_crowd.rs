//! The head's side of a netboot by yaboot, which takes the simulator: no real one asks in these ways.

use std::thread;

use testkit::simulators::yaboot::{Blade, Kernel, Version};

use super::blades::{ADDRESS, mac, serving, started};
use super::counterpart::Yaboot;

fn blade(rack: u8, chassis: u8, slot: u8) -> Blade<'static> {
    Blade {
        device: "eth0",
        mac: mac(rack, chassis, slot, 1),
        yaboot: Version::FEDORA_12,
    }
}

#[test]
fn every_name_that_yaboot_searches_has_the_config() {
    let head = serving(&Yaboot::Simulated(Version::FEDORA_12));
    head.run("install r1c1b01 --yes --no-power");
    let blade = blade(1, 1, 1);
    let load = |name: &String| head.nodes.run(|| blade.load(name)).unwrap();
    let configs: Vec<_> = blade.config_names(ADDRESS).iter().map(load).collect();
    assert_eq!(configs, vec![configs[0].clone(); 10]);
}

#[test]
fn all_252_blades_boot_at_once_each_into_its_own_window() {
    let head = serving(&Yaboot::Simulated(Version::FEDORA_12));
    let slots = |rack| (1..=6).flat_map(move |c| (1..=14).map(move |slot| (rack, c, slot)));
    let places: Vec<(u8, u8, u8)> = (1..=3).flat_map(slots).collect();
    let line = |(rack, chassis, slot): &(u8, u8, u8)| {
        format!(
            "address replace 10.4.{rack}.{}/16 dev eth0\n",
            chassis * 20 + slot
        )
    };
    head.write("addresses", places.iter().map(line).collect::<String>());
    (head.nodes).ip(&format!("-batch {}", head.path("addresses").display()));
    head.run("install @js20 --yes --no-power");

    let mut windows = head.nodes.run(|| {
        let boot = |&(rack, chassis, slot): &_| {
            thread::spawn(move || started(blade(rack, chassis, slot).power_on()))
        };
        let blades: Vec<_> = places.iter().map(boot).collect();
        let window = |kernel: Kernel| {
            let mut arguments = kernel.command_line.split(' ');
            arguments
                .find(|word| word.starts_with("ks="))
                .map(String::from)
        };
        Vec::from_iter(blades.into_iter().map(|one| window(one.join().unwrap())))
    });
    windows.sort();
    windows.dedup();
    assert_eq!(windows.len(), 252);
    let status = head.run("status --json");
    // The step may be that of a late copy of a BOOTP request, which must cost no attempt.
    assert_eq!(status.matches(r#""attempts":1,"#).count(), 252);
}
