//! A BMC played by OpenIPMI's `ipmi_sim`, in the caller's network namespace.

// Each program that includes this uses a part of it.
#![allow(dead_code)]

use std::fs;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

pub const USER: &str = "operator";
pub const PASSWORD: &str = "BMC-MARKER-password";

const EMULATION: &str = "mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
mc_enable 0x20
";

/// It and all that it has started end when this is dropped.
pub struct Bmc {
    process: Child,
    folder: TempDir,
}

impl Bmc {
    /// On 127.0.0.1, with its machine off. `machine` is a shell command that runs while the power
    /// is on, with the boot device in `$boot`. Serial over LAN leads to the TCP port `serial`.
    pub fn start(port: u16, serial: u16, machine: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let lan = format!(
            r#"name "bmc"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 {port}
  priv_limit admin
  allowed_auths_admin md5
  guid 0123456789abcdef0123456789abcdef
endlan
chassis_control "sh ./chassis.sh"
sol "tcp:127.0.0.1:{serial}" 115200
user 2 true "{USER}" "{PASSWORD}" admin 10 md5
"#
        );
        for (name, text) in [
            ("lan.conf", &*lan),
            ("emulation", EMULATION),
            ("chassis.sh", include_str!("ipmi/chassis.sh")),
            ("machine.sh", machine),
            ("power", "0"),
            ("boot", "default"),
            ("history", ""),
        ] {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let mut command = Command::new("unshare");
        command.args(["--pid", "--kill-child", "ipmi_sim"]);
        command.args(["-n", "-p", "-c", "lan.conf", "-f", "emulation", "-s", "."]);
        command
            .current_dir(&folder)
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        let process = command.spawn().expect("cannot run unshare");
        let mut bmc = Self { process, folder };
        let listening = format!("0100007F:{port:04X}");
        while !fs::read_to_string("/proc/thread-self/net/udp")
            .unwrap()
            .contains(&listening)
        {
            assert_eq!(bmc.process.try_wait().unwrap(), None, "ipmi_sim ended");
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        bmc
    }

    /// What the machine was told, such as `boot pxe` and `power 1`.
    pub fn history(&self) -> Vec<String> {
        let history = fs::read_to_string(self.folder.path().join("history")).unwrap();
        history.lines().map(str::to_owned).collect()
    }
}

impl Drop for Bmc {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
