//! A simulated IBM BladeCenter, whose management module speaks real SNMP v1 and v3 on a UDP
//! socket. It was written from BLADE-MIB and a recorded walk, and never compared with a chassis.

mod agent;
mod command_line;
mod mib;

pub use agent::{AES_USER, COMMUNITY, DES_USER, Module, PASSWORD};
pub use command_line::NewModule;

pub const CD: i32 = 2;
pub const DISK: i32 = 3;
pub const NETWORK: i32 = 7;

#[derive(Clone, Debug)]
pub struct Blade {
    pub serial: String,
    pub name: String,
    pub macs: Vec<[u8; 6]>,
    /// Reports its MACs as `first -> last`.
    pub mac_range: bool,
    pub width: i32,
    pub on: bool,
    pub boot_order: [i32; 4],
    pub light: i32,
    /// As in BLADE-MIB: 1 is good. From 10 up it is denied power, and stays off.
    pub health: i32,
    pub event: String,
    pub firmware: String,
}

impl Blade {
    /// A JS20 as it is delivered: off, and booting from CD or disk. `id` makes it unique.
    pub fn js20(id: u16) -> Self {
        let [high, low] = id.to_be_bytes();
        Self {
            serial: format!("SIM{id:05}"),
            name: "(No name)".into(),
            macs: vec![[2, 0x0d, 0x60, high, low, 0], [2, 0x0d, 0x60, high, low, 1]],
            mac_range: false,
            width: 1,
            on: false,
            boot_order: [CD, DISK, 0, 0],
            light: 0,
            health: 1,
            event: "No critical or warning events".into(),
            firmware: "FW04310120".into(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Chassis {
    /// Bay 1 comes first.
    pub bays: Vec<Option<Blade>>,
    /// Whether each I/O module's external ports are on; `None` is an empty I/O bay.
    pub external_ports: Vec<Option<bool>>,
    /// The module's log, newest first.
    pub log: Vec<String>,
    /// The module answers nothing.
    pub dead: bool,
    /// It refuses every SET.
    pub read_only: bool,
    /// It accepts every SET, and changes nothing.
    pub forgetful: bool,
    /// Every SET that arrived: the OID below BLADE-MIB's root, `=` and the value.
    pub writes: Vec<String>,
}

impl Chassis {
    /// Fourteen blades, whose ids are `number * 256 + bay`, and two switches with their ports on.
    pub fn full(number: u8) -> Self {
        let blade = |bay| Some(Blade::js20(u16::from_be_bytes([number, bay])));
        Self {
            bays: (1..=14).map(blade).collect(),
            external_ports: vec![Some(true), Some(true), None, None],
            ..Self::default()
        }
    }

    pub fn blade(&mut self, bay: u32) -> &mut Blade {
        let blade = self.bays[bay as usize - 1].as_mut();
        blade.expect("the bay is empty")
    }
}

/// A blade's power has changed.
#[derive(Clone, Debug)]
pub struct PowerEvent {
    pub bay: u32,
    /// As it is now.
    pub blade: Blade,
}
