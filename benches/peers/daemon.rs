//! provision itself: a site with every service on, and the commands that an admin runs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use provision::image::{Images, NewImage};
use provision::inventory::Arch;
use serde_json::Value;
use testkit::{eventually, succeed};

use crate::lab::{DOMAIN, Fleet, HEAD, Lab, RELAY, Server};
use crate::node::Image;
use crate::slapd;

pub const PACKAGE_PATH: &str = "/mirror/site/payload_1_all.deb";

pub struct Daemon<'a> {
    lab: &'a Lab<'a>,
    program: PathBuf,
    pub fleet: Fleet,
    /// The path of the image's root in a URL.
    pub root_path: String,
    /// What the mirror has at [`PACKAGE_PATH`].
    pub package: Vec<u8>,
}

impl<'a> Daemon<'a> {
    /// Writes the inventory and a new state folder, with an image and a synced repo.
    pub fn prepare(lab: &'a Lab, fleet: Fleet, root_size: usize) -> Result<Self> {
        let state = lab.path("state");
        if state.exists() {
            fs::remove_dir_all(&state)?;
        }
        lab.write_random("image/kernel", 512 << 10)?;
        lab.write_random("image/initrd", 256 << 10)?;
        lab.write_random("image/root", root_size)?;
        let stored = Images::new(&state).add(&NewImage {
            name: "base",
            arch: Arch::X86_64,
            recipe: "",
            unpacked_size: root_size as u64,
            kernel: &lab.path("image/kernel"),
            initrd: &lab.path("image/initrd"),
            root: &lab.path("image/root"),
        })?;
        testkit::head::write_netboot_tools(&state);
        // Where an older baseline looks for them.
        for older in ["netboot/tools-1", "netboot/tools-2"] {
            std::os::unix::fs::symlink("tools-3", state.join(older))?;
        }
        let daemon = Self {
            lab,
            program: lab.options.program()?,
            fleet,
            root_path: format!("/images/{}/root", stored.hash),
            package: build_package(lab)?,
        };
        daemon.declare(1)?;
        daemon.run("mirror sync");
        Ok(daemon)
    }

    /// The same site under another build of provision.
    pub fn run_by(self, program: &Path) -> Self {
        let program = program.into();
        Self { program, ..self }
    }

    /// Serves the same site with `--baseline`, if that was given.
    pub fn serve_baseline(&self) -> Result<Option<Server>> {
        let Some(program) = &self.lab.options.baseline else {
            return Ok(None);
        };
        let older = Self::prepare(self.lab, self.fleet, 1 << 20)?.run_by(program);
        let mut server = older.serve()?;
        server.name = "The baseline";
        Ok(Some(server))
    }

    /// The image as it is served. Call it after [`Self::serve`], since the daemon joins its own
    /// scripts to the initrd.
    pub fn image(&self) -> Result<Image> {
        let mut initrds = fs::read_dir(self.lab.path("state/netboot/initrds"))?;
        Ok(Image {
            kernel: fs::read(self.lab.path("image/kernel"))?,
            initrd: fs::read(initrds.next().context("the daemon made no initrd")??.path())?,
            root: fs::read(self.lab.path("image/root"))?,
        })
    }

    /// Inventories of different editions differ for every node, in its `rack` and its `vars`.
    pub fn declare(&self, edition: u32) -> Result<()> {
        let (count, first, base) = (self.fleet.count, self.fleet.address(0), slapd::BASE);
        let upstream = slapd::LOCAL_URL;
        let inventory = format!(
            r#"version: 1
cluster: {{name: bench, domain: {DOMAIN}}}
networks:
  near: {{subnet: 10.0.0.0/22, head: {HEAD}}}
  far: {{subnet: 10.64.0.0/15, head: {HEAD}, gateway: {RELAY}}}
services: {{dns: {{forward: []}}}}
files: files/
ldap: {{upstream: ["{upstream}"], tls: none, base: "{base}"}}
repos:
  site: {{type: deb, dir: debs/}}
images:
  base: {{release: bookworm}}
systems:
  debian: {{installer: image, image: base, arch: x86_64, repos: [site]}}
profiles:
  compute: {{system: debian, cpus: 1, memory: 1GiB, vars: {{edition: {edition}}}}}
nodes:
  "n[00001-{count:05}]": {{address: "{first}+{{n}}", mac: "02:00:00:00:00:00+{{n}}", rack: {edition}, profile: compute}}
"#
        );
        self.lab.write("site.yaml", inventory)
    }

    pub fn serve(&self) -> Result<Server> {
        let server = self.lab.start("provision", self.command("serve"), 80)?;
        eventually("provision answers", || {
            let status = self.lab.head.run(|| self.command("status n00001").output());
            status.ok()?.status.success().then_some(())
        });
        Ok(server)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments.split_whitespace());
        command.env("PROVISION_INVENTORY", self.lab.path("site.yaml"));
        command.env("PROVISION_STATE", self.lab.path("state"));
        command.env("no_proxy", "*").env("NO_PROXY", "*");
        command
    }

    pub fn run(&self, arguments: &str) -> String {
        self.lab.head.run(|| succeed(&mut self.command(arguments)))
    }

    /// How many nodes `status` has in this state.
    pub fn count(&self, state: &str) -> Result<usize> {
        let status: Value = serde_json::from_str(&self.run("status --json"))?;
        let nodes: Vec<_> = status["nodes"].as_array().into_iter().flatten().collect();
        ensure!(
            nodes.len() == self.fleet.count as usize,
            "`status` lists {} nodes",
            nodes.len()
        );
        Ok(nodes.iter().filter(|node| node["state"] == state).count())
    }
}

fn build_package(lab: &Lab) -> Result<Vec<u8>> {
    let control = "Package: payload\nVersion: 1\nArchitecture: all\n\
        Maintainer: Nobody <nobody@example.org>\nDescription: random bytes\n";
    lab.write("package/DEBIAN/control", control)?;
    lab.write_random("package/payload", 190_000)?;
    fs::create_dir_all(lab.path("debs"))?;
    succeed(&mut lab.command("dpkg-deb --nocheck -Znone --build package debs/payload_1_all.deb"));
    Ok(fs::read(lab.path("debs/payload_1_all.deb"))?)
}
