//! What is wrong with the reference site. The daemon is told none of it.

use super::site::Site;

/// What the daemon must find, and where.
pub const CAUSES: [(&str, &str); 19] = [
    ("slot_empty", "r2c4b09"),
    ("manager_unreachable", "r3c6b[01-14]"),
    ("chassis_ports_off", "r2c2b[01-14]"),
    ("chassis_silent", "r3c1b[01-14]"),
    ("powered_off", "r1c3b05"),
    ("never_heard", "r1c4b03"),
    ("undeclared_mac", "r1c4b11"),
    ("other_dhcp_server", "r1c5b02"),
    ("transfer_fails", "r2c1b04"),
    ("no_config_request", "r2c1b12"),
    ("never_called_home", "r2c5b06"),
    ("installer_failed", "r2c6b01"),
    ("package_missing", "r3c2b08"),
    ("install_loop", "r3c3b13"),
    ("never_came_back", "r3c4b02"),
    ("low_memory", "r3c4b10"),
    ("batch_waiting", "r3c5b04"),
    ("drained", "r1c6b14"),
    ("probe_failed", "r2c5b[11-12],r1c1b01"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    NoLink,
    BootsFromAnotherCard,
    PrefersAnotherServer,
    LosesTransfers,
    LoaderHangs,
    KernelPanics,
    DiskFails,
    AsksForAMissingPackage,
    ResetsWhileInstalling,
    CannotBootItsDisk,
    LostADimm,
    MomDoesNotStart,
    UnseenByMyrinet,
}

pub fn fault_of(blade: &str) -> Option<Fault> {
    Some(match blade {
        // The uplink of its chassis is unplugged, which the module cannot see.
        _ if blade.starts_with("r3c1") => Fault::NoLink,
        "r1c3b05" | "r1c4b03" => Fault::NoLink,
        "r1c4b11" => Fault::BootsFromAnotherCard,
        "r1c5b02" => Fault::PrefersAnotherServer,
        "r2c1b04" => Fault::LosesTransfers,
        "r2c1b12" => Fault::LoaderHangs,
        "r2c5b06" => Fault::KernelPanics,
        "r2c6b01" => Fault::DiskFails,
        "r3c2b08" => Fault::AsksForAMissingPackage,
        "r3c3b13" => Fault::ResetsWhileInstalling,
        "r3c4b02" => Fault::CannotBootItsDisk,
        "r3c4b10" => Fault::LostADimm,
        "r3c5b04" => Fault::MomDoesNotStart,
        "r2c5b11" | "r2c5b12" => Fault::UnseenByMyrinet,
        _ => return None,
    })
}

pub fn plant_in_hardware(site: &Site) {
    site.module(1, 2).chassis().external_ports[..2].fill(Some(false));
    site.module(2, 4).chassis().bays[8] = None;
    site.module(3, 6).chassis().dead = true;
}

/// A blade switches itself off before its firmware has asked for anything.
pub fn cut_power(site: &Site) {
    site.module(1, 3).chassis().blade(5).on = false;
}
