//! The variables of a boot window: what a node starts, and with which arguments.

use serde::Serialize;

use super::ImageVariables;
use super::variables::Variables;
use crate::inventory::{HardwareAddress, Release};
use crate::lifecycle::OneOff;

/// A node's boot window.
#[derive(Clone)]
pub struct Booting<'a> {
    pub token: &'a str,
    /// The hash of an image, or the id of an installer.
    pub id: String,
    /// `None` for an installer.
    pub image: Option<ImageVariables>,
    /// The port from which its firmware asked.
    pub mac: Option<HardwareAddress>,
    pub one_off: Option<&'a OneOff>,
}

#[derive(Serialize)]
pub struct BootVariables {
    /// The boot window's address.
    window: String,
    /// What `boot --once` asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    entry: Option<String>,
    kernel: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    initrd: Option<String>,
    /// The same two without the server, as TFTP has them too.
    kernel_path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    initrd_path: Option<String>,
    /// The argument that names `mac` to the kernel, for loaders that cannot add it.
    bootif: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    root: Option<String>,
    mac: String,
    /// The whole kernel command line, apart from `BOOTIF` and `initrd`, which the loader adds.
    args: Vec<String>,
}

impl Variables<'_> {
    pub fn booting(mut self, booting: &Booting) -> Self {
        let url = &self.cluster.url;
        let window = format!("{url}/node/v1/window/{}", booting.token);
        let mac = booting.mac.as_ref().or(self.node.macs.first());
        let mac = mac.map_or("MAC-NOT-YET-KNOWN".into(), ToString::to_string);
        let program = booting.one_off.and_then(|entry| entry.program.as_ref());
        let mut args = match (program, self.release) {
            (Some(program), _) => program.args.clone(),
            (None, Some(release)) => self.installer_arguments(release, &window, &mac),
            (None, None) => self.image_arguments(&window),
        };
        if program.is_none() {
            args.extend_from_slice(self.node.kernel_args);
        }
        let has_initrd = program.is_none_or(|program| program.has_initrd);
        let path = |name| format!("/images/{}/{name}", booting.id);
        let part = |name| format!("{url}{}", path(name));
        self.boot = Some(BootVariables {
            window,
            kernel: part("kernel"),
            entry: booting.one_off.map(|entry| entry.name.clone()),
            initrd: has_initrd.then(|| part("initrd")),
            kernel_path: path("kernel"),
            initrd_path: has_initrd.then(|| path("initrd")),
            bootif: format!("BOOTIF=01-{}", mac.replace(':', "-")),
            root: booting.image.as_ref().map(|_| part("root")),
            mac,
            args,
        });
        self.image = booting.image.clone();
        self
    }

    fn image_arguments(&self, window: &str) -> Vec<String> {
        let (node, network) = (&self.node, &self.network);
        let macs: Vec<_> = node.macs.iter().map(ToString::to_string).collect();
        let gateway = network.gateway.map(|address| address.to_string());
        vec![
            format!("provision.url={window}"),
            format!("provision.macs={}", macs.join(",")),
            format!(
                "ip={}::{}:{}:{}::none",
                node.address,
                gateway.unwrap_or_default(),
                network.netmask,
                node.name
            ),
        ]
    }

    /// Only what is needed before the answer file is read: yaboot may allow just 199 characters.
    fn installer_arguments(&self, release: Release, window: &str, mac: &str) -> Vec<String> {
        let (head, answers) = (self.network.head, format!("{window}/answers"));
        let (line, log): (_, &dyn Fn(u16) -> String) = match release {
            Release::Fedora(12) => (format!("ks={answers} ksdevice={mac}"), &|port| {
                format!("syslog={head}:{port}")
            }),
            Release::Fedora(_) | Release::Rhel(_) => {
                (format!("inst.ks={answers} ip=dhcp"), &|port| {
                    format!("inst.syslog={head}:{port}")
                })
            }
            // Its DHCP script stops before the name servers if the network has no gateway.
            Release::Debian(_) => (
                format!(
                    "auto=true priority=critical url={answers} interface=auto netcfg/link_wait_timeout=30 netcfg/dhcp_timeout=90 netcfg/no_default_route=true netcfg/get_nameservers={head} hostname={} domain={}",
                    self.node.name, self.cluster.domain
                ),
                &|port| format!("log_host={head} log_port={port}"),
            ),
            // Without `cloud-config-url`, cloud-init takes `url` for its own and fetches the ISO again.
            Release::Ubuntu(_) => (
                format!(
                    "autoinstall ip=dhcp url={} cloud-config-url={answers}",
                    self.iso_url
                ),
                &|_| String::new(),
            ),
        };
        let log = self.cluster.syslog_port.map(log).unwrap_or_default();
        let words = line.split_whitespace().chain(log.split_whitespace());
        words.map(String::from).collect()
    }
}
