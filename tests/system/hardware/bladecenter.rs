use std::sync::mpsc;

use futures_util::future::join_all;
use provision::hardware::{HealthLevel, IoModule, Netboot, Power};
use testkit::simulators::bladecenter::*;

use super::{Lab, assert_fails};

pub const V1: &str = "{snmp: v1, community: {file: secret}}";

/// `b01` to `b14`. `more` is further keys of the manager.
pub fn chassis_at(port: u16, more: &str) -> String {
    format!(
        r#"racks:
  - rack: 1
    chassis:
      - chassis: 1
        name: c1
        manager: {{type: bladecenter, address: 127.0.0.1, port: {port}, credentials: login, starts_per_minute: 60000, {more}}}
        blades:
          - {{slot: 1-14, name: "b{{slot:02}}", address: "192.0.2.10+{{slot}}"}}"#
    )
}

fn module() -> Module {
    Module::start(([127, 0, 0, 1], 0).into(), Chassis::full(1))
}

fn lab(module: &Module, more: &str) -> Lab {
    Lab::new(V1, COMMUNITY, &chassis_at(module.address.port(), more))
}

#[tokio::test]
async fn each_change_of_power_is_one_request() {
    let module = module();
    let (tell, events) = mpsc::channel();
    module.on_power(move |event| tell.send((event.bay, event.blade.on)).unwrap());
    let blade = lab(&module, "").machine("b03");
    for wanted in [Power::On, Power::Off, Power::On] {
        blade.switch(wanted, async { Ok(()) }).await.unwrap();
    }
    assert_eq!(
        Vec::from_iter(events.try_iter()),
        [(3, true), (3, false), (3, true)]
    );
    assert_eq!(
        module.chassis().writes,
        [1, 0, 1].map(|on| format!("22.1.6.1.1.7.3={on}"))
    );
}

#[tokio::test]
async fn snmp_v3_signs_in_with_des_or_aes_and_names_a_wrong_password() {
    let module = module();
    let blade = |user, privacy, password| {
        let login = format!("{{snmp: v3, user: {user}, password: {{file: secret}}, {privacy}}}");
        Lab::new(
            &login,
            password,
            &chassis_at(module.address.port(), "timeout: 4s"),
        )
        .machine("b01")
    };
    blade(DES_USER, "", PASSWORD)
        .switch(Power::On, async { Ok(()) })
        .await
        .unwrap();
    let with_aes = blade(AES_USER, "privacy: aes", PASSWORD);
    with_aes.switch(Power::Off, async { Ok(()) }).await.unwrap();
    assert_fails(
        blade(DES_USER, "", "not the password").power().await,
        "`password`",
    );
}

#[tokio::test]
async fn netboot_puts_the_network_first_from_any_order_and_then_writes_nothing() {
    let module = module();
    let blade = lab(&module, "").machine("b01");
    for (before, after) in [
        ([CD, 1, DISK, NETWORK], [NETWORK, CD, 1, DISK]),
        ([DISK, CD, 0, 0], [NETWORK, DISK, CD, 0]),
        ([DISK, NETWORK, 0, 0], [NETWORK, DISK, 0, 0]),
        ([1, CD, 8, 4], [NETWORK, 1, CD, 4]),
        ([0; 4], [NETWORK, DISK, 0, 0]),
    ] {
        module.chassis().blade(1).boot_order = before;
        blade.set_netboot(Netboot::Once).await.unwrap();
        assert_eq!(module.chassis().blade(1).boot_order, after);
        module.chassis().writes.clear();
        blade.set_netboot(Netboot::Always).await.unwrap();
        assert!(module.chassis().writes.is_empty());
    }
}

#[tokio::test]
async fn a_survey_tells_empty_bays_widths_and_mac_ranges() {
    let module = module();
    module.chassis().bays[1] = None;
    module.chassis().blade(1).width = 2;
    module.chassis().blade(3).mac_range = true;
    let slots = lab(&module, "").driver("b01").survey().await.unwrap();
    assert_eq!(slots.len(), 14);
    assert_eq!(
        (slots[0].width, slots[1].present, slots[1].macs.len()),
        (2, false, 0)
    );
    assert_eq!(slots[2].serial.as_deref(), Some("SIM00259"));
    assert_eq!(slots[2].model.as_deref(), Some("8842-41X"));
    let macs = ["02:0d:60:01:03:00", "02:0d:60:01:03:01"];
    assert_eq!(slots[2].macs, macs.map(|mac| mac.parse().unwrap()));
}

#[tokio::test]
async fn ports_names_and_lights_are_set() {
    let module = module();
    module.chassis().external_ports[1] = Some(false);
    let driver = lab(&module, "").driver("b01");
    let chassis = driver.chassis().unwrap();
    let switch = |bay, external_ports| IoModule {
        bay,
        external_ports,
    };
    assert_eq!(
        chassis.io_modules().await.unwrap(),
        [switch(1, true), switch(2, false)]
    );
    chassis.enable_external_ports(2).await.unwrap();
    assert_eq!(module.chassis().external_ports[1], Some(true));

    assert_eq!(chassis.blade_name(4).await.unwrap(), None);
    chassis.set_blade_name(4, "b04").await.unwrap();
    driver.identify(4, true).await.unwrap();
    let blade = module.chassis().blade(4).clone();
    assert_eq!((&*blade.name, blade.light), ("b04", 1));
}

#[tokio::test]
async fn every_write_is_read_back() {
    let module = module();
    module.chassis().external_ports[0] = Some(false);
    module.chassis().forgetful = true;
    let lab = lab(&module, "timeout: 2s");
    let (blade, driver) = (lab.machine("b01"), lab.driver("b01"));
    let chassis = driver.chassis().unwrap();
    assert_fails(blade.set_netboot(Netboot::Once).await, "but has CD, disk 0");
    assert_fails(blade.identify(true).await, "did not switch the light");
    assert_fails(chassis.enable_external_ports(1).await, "still off");
    assert_fails(chassis.set_blade_name(1, "b01").await, "but has ``");
    module.chassis().blade(1).health = 11;
    assert_fails(
        blade.switch(Power::On, async { Ok(()) }).await,
        "not on after 8s: the module denies it power",
    );
}

#[tokio::test]
async fn an_empty_bay_and_a_read_only_community_are_named() {
    let module = module();
    module.chassis().bays[1] = None;
    module.chassis().read_only = true;
    let lab = lab(&module, "");
    assert_fails(lab.machine("b02").power().await, "its slot is empty");
    assert!(module.chassis().writes.is_empty());
    assert_fails(
        lab.machine("b01").switch(Power::On, async { Ok(()) }).await,
        "write access",
    );
}

#[tokio::test]
async fn a_dead_module_fails_all_its_blades_alike_and_is_used_again_once_back() {
    let module = module();
    module.chassis().dead = true;
    let lab = lab(&module, "timeout: 2s");
    let blades = Vec::from_iter(
        lab.cluster
            .nodes()
            .iter()
            .map(|node| lab.machine(&node.name)),
    );
    for result in join_all(blades.iter().map(|blade| blade.power())).await {
        assert_fails(result, "did not answer in 2s");
    }
    module.chassis().dead = false;
    assert_eq!(blades[0].power().await.unwrap(), Power::Off);
}

#[tokio::test]
async fn health_gives_the_blades_own_events_as_text() {
    let module = module();
    module.chassis().blade(5).health = 3;
    module.chassis().blade(5).event = "DIMM 2 disabled\x1b[2J".into();
    let lab = lab(&module, "");
    assert_eq!(
        lab.machine("b04").health().await.unwrap().level,
        HealthLevel::Ok
    );
    let health = lab.machine("b05").health().await.unwrap();
    assert_eq!(health.level, HealthLevel::Critical);
    assert_eq!(health.detail.unwrap(), r"DIMM 2 disabled\u{1b}[2J");
}
