//! `provision image`. A whole build, and booting its result, is in the VM tests.

mod apt;
mod changing;
mod dnf;
mod drivers;
mod excerpt;
mod extending;
mod import;
mod processors;
mod repos;
mod tiny;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output, Stdio};

use provision::image::{Images, NewImage};
use provision::inventory::Arch;
use tempfile::TempDir;
use testkit::{Background, Netns, eventually, succeed};

const PROVISION: &str = env!("CARGO_BIN_EXE_provision");

struct Site(TempDir);

impl Site {
    fn with_image(recipe: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let inventory = format!(
            "version: 1\ncluster: {{name: t, domain: t.test}}\n\
             networks: {{mgmt: {{subnet: 10.10.0.0/24, head: 10.10.0.1}}}}\n\
             nodes: {{n1: {{address: 10.10.0.11}}}}\n\
             images: {{base: {recipe}}}\n"
        );
        fs::write(folder.path().join("site.yaml"), inventory).unwrap();
        Self(folder)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0);
        command.envs([
            ("PROVISION_INVENTORY", "site.yaml"),
            ("PROVISION_STATE", "state"),
        ]);
        command
    }

    /// Without a network, so that a build which should not start cannot get far.
    fn image(&self, arguments: &[&str]) -> Output {
        Netns::new().run(|| {
            self.command(PROVISION)
                .arg("image")
                .args(arguments)
                .output()
                .unwrap()
        })
    }

    fn refusal(&self, arguments: &[&str]) -> String {
        let output = self.image(arguments);
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    }

    fn listed(&self) -> serde_json::Value {
        serde_json::from_slice(&self.image(&["list", "--json"]).stdout).unwrap()
    }
}

#[test]
fn builds_are_listed_as_a_table_and_as_json() {
    let site = Site::with_image("{release: bookworm}");
    assert_eq!(site.listed(), serde_json::json!({"images": []}));
    let file = site.0.path().join("site.yaml");
    let new = NewImage {
        name: "base",
        arch: Arch::X86_64,
        recipe: "",
        unpacked_size: 1,
        kernel: &file,
        initrd: &file,
        root: &file,
    };
    let image = Images::new(&site.0.path().join("state")).add(&new).unwrap();
    assert_eq!(site.listed()["images"][0]["hash"], image.hash);
    let table = succeed(site.command(PROVISION).args(["image", "list"]));
    assert!(
        table.contains(&format!("\nbase  {}  ", image.hash)),
        "{table}"
    );
}

#[test]
fn an_unknown_image_is_refused_with_the_known_ones() {
    let refusal = Site::with_image("{release: bookworm}").refusal(&["build", "bsae"]);
    assert!(
        refusal.contains("`bsae`") && refusal.contains("[base]"),
        "{refusal}"
    );
}

#[test]
fn a_build_that_cannot_reach_the_archive_says_so_and_leaves_nothing() {
    let site = Site::with_image("{release: bookworm}");
    let refusal = site.refusal(&["build"]);
    assert!(
        refusal.contains("build.log") && refusal.contains("Failed to fetch"),
        "{refusal}"
    );
    assert_eq!(site.listed(), serde_json::json!({"images": []}));
    assert!(!site.0.path().join("state/images/.build").exists());
}

#[test]
fn a_killed_build_leaves_no_process_mount_or_image() {
    let site = Site::with_image("{release: bookworm}");
    let stand_in = site.0.path().join("mmdebstrap");
    let script = "#!/bin/sh\n\
        mkdir tree; mount -t tmpfs half-built tree; exec flock ../running sh -c 'touch started; sleep 300'";
    fs::write(&stand_in, script).unwrap();
    fs::set_permissions(&stand_in, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = site.command("unshare");
    let start = "mount --bind mmdebstrap /usr/bin/mmdebstrap && exec \"$0\" image build";
    command.args(["--mount", "--net", "sh", "-c", start, PROVISION]);
    let build = Background::start(command.stderr(Stdio::null()));

    let images = site.0.path().join("state/images");
    eventually("the build has started", || {
        images.join(".build/started").exists().then_some(())
    });
    let mounts = fs::read_to_string(format!("/proc/{}/mounts", build.0.id())).unwrap();
    assert!(!mounts.contains("half-built"));
    drop(build);
    let running = fs::File::open(images.join("running")).unwrap();
    eventually("the build's processes have ended", || {
        running.try_lock().ok()
    });
    assert_eq!(site.listed(), serde_json::json!({"images": []}));
}
