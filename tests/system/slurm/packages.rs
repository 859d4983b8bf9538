//! Which of Slurm's packages a node gets, and the versions that `install` refuses.

use std::fs;

use testkit::head::Head;
use testkit::{Slurm, eventually, has};

use super::node::site;
use crate::installers::{self, system};
use crate::mirror::packages::{publish_rpms, rpm};

const BATCH: &str = "batch: {type: slurm, manage: observe, prefix: ['false'], server: head, \
    munge_key: {file: munge.key}";

fn native(release: &str, settings: &str, batch: &str) -> Head {
    let site = installers::site(&system(release), settings);
    installers::head(&format!("{site}{BATCH}{batch}}}\n"))
}

#[test]
fn every_installer_gets_the_distributions_packages_or_the_named_ones() {
    for (release, document, usual) in [
        ("rhel9", "kickstart", "\nslurm-slurmd\nmunge\ndbus\n"),
        ("bookworm", "preseed", " slurmd slurm-client munge dbus\n"),
        ("noble", "hooks", "='slurmd slurm-client munge dbus'"),
    ] {
        let render = |settings, batch| {
            let text = native(release, settings, batch).run(&format!("render n01 {document}"));
            (text.contains(usual), text.contains("ohpc-slurm-client"))
        };
        assert_eq!(render("", ""), (true, false), "{release}");
        let named = ", packages: {compute: [ohpc-slurm-client]}";
        assert_eq!(render("", named), (false, true), "{release}");
        let listed = "    packages: [ohpc-slurm-client]";
        assert_eq!(render(listed, ""), (false, true), "{release}");
        assert_eq!(render("", ", packages: {compute: []}"), (false, false));
    }
}

#[test]
fn check_says_what_a_kickstart_node_may_lack() {
    let said = |settings, batch| native("rhel9", settings, batch).messages("check", 0);
    let post = "    post: sh /srv/setup";
    has(&said(post, ""), "no package brings slurmd to n[01-02]");
    assert!(!said(post, ", packages: {compute: []}").contains("no package"));
    has(&said("    role: login", ""), "none of Slurm's commands");

    let own_job = |settings| {
        let site = installers::site(&system("rhel9"), settings);
        let batch = "batch: {type: slurm, manage: all, login: own-job}\n";
        installers::head(&(site + batch)).messages("check", 0)
    };
    has(&own_job(""), "SELinux may keep sshd on n[01-02]");
    assert!(!own_job("    kernel_args: [enforcing=0]").contains("SELinux"));
}

#[test]
fn a_compute_node_keeps_no_memory_for_a_crash_kernel_unless_it_asks() {
    let disables = |settings| {
        let head = native("rhel9", settings, "");
        let kickstart = head.run("render n01 kickstart");
        head.write("ks", &kickstart);
        installers::ksvalidator("rhel9", &head.path("ks"));
        kickstart.contains("%addon com_redhat_kdump --disable\n%end\n")
    };
    assert!(disables(""));
    assert!(!disables("    kernel_args: [crashkernel=256M]") && !disables("    role: login"));
    assert!(disables("    role: login\n    memory: 8GiB"));
    assert!(disables(
        "    role: login\n    kernel_args: [crashkernel=no]"
    ));
}

#[test]
fn compute_and_login_nodes_know_every_controller() {
    let both = "192.0.2.1:6817,192.0.2.12:6817";
    for (settings, file) in [
        ("", "/etc/default/slurmd"),
        ("    role: login", "/etc/environment"),
    ] {
        let site = installers::site(&system("bookworm"), settings)
            + "  spare: {address: 192.0.2.12, role: service}\n"
            + "batch: {type: slurm, server: [head, spare]}\n";
        let head = installers::head(&site.replace("n[01-02]", "n[01-01]"));
        has(&head.run(&format!("render n01 {file}")), both);
        let hosts = head.run("render n01 /etc/hosts");
        has(&hosts, "192.0.2.1 head\n192.0.2.12 spare\n");
    }
}

#[test]
fn an_imported_image_must_say_which_family_it_is_of() {
    let site = testkit::head::SITE;
    let head = Head::stopped(&site.replace("bookworm", "centos7, imported: true"));
    has(&head.messages("check", 1), "`release: '7'`");
    for release in ["'7'", "debian10", "sid"] {
        let imported = format!("{release}, imported: true");
        head.write("site.yaml", site.replace("bookworm", &imported));
        head.messages("check", 0);
    }
}

#[test]
fn an_image_whose_slurmd_cannot_talk_to_the_controller_is_not_installed() {
    let (mut head, slurm) = site(&[], |head| Slurm::new(&head.network));
    let builds = fs::read_dir(head.path("state/images")).unwrap();
    let mut files = builds.map(|build| build.unwrap().path().join("contents.json"));
    let contents = files.find(|file| file.exists()).unwrap();
    let mut holds = |name: &str, version: &str| {
        let packages = serde_json::json!({"packages": {name: version}});
        fs::write(&contents, packages.to_string()).unwrap();
        head.restart();
        let mut install = head.command("install n01,n03 --yes --force");
        let output = head.network.run(|| install.output().unwrap());
        let said = String::from_utf8(output.stderr).unwrap();
        (!output.status.success()).then_some(said)
    };
    let theirs = slurm.version.number();
    let said = holds("slurm-slurmd-ohpc.x86_64", "30.11.1-310.ohpc.1").unwrap();
    has(
        &said,
        "n[01,03]: in the image `base`, slurm-slurmd-ohpc 30.11.1",
    );
    has(
        &said,
        &format!("the controller's {theirs}, since it is newer"),
    );
    has(&said, "`batch.packages`");
    has(&holds("slurmd", "19.05.5-1").unwrap(), "releases older");
    assert_eq!(holds("slurm-smd-slurmd", &format!("{theirs}-1")), None);
}

#[test]
fn a_kickstart_whose_repos_have_no_slurmd_that_suits_is_not_begun() {
    let site = installers::site(&system("rhel9"), "")
        .replace("  base: {type: files, dir: tree/}\n", "")
        .replace("url: \"http://192.0.2.1:9/extra\"", "dir: rpms/")
        .replace("[base, extra]", "[extra]");
    let mut head = installers::head(&site);
    let slurm = Slurm::new(&head.network);
    head.write("site.yaml", site + &slurm.yaml());
    let publish = |head: &Head, name, version: &str| {
        rpm(&head.path("rpms"), name, version);
        publish_rpms(&head.path("rpms"), None, "");
    };
    publish(&head, "bash", "5");
    head.start();
    eventually("Slurm knows n01", || {
        head.node("n01")["batch"].as_object().map(drop)
    });
    let install = "install n01 --yes --no-power";
    has(
        &head.messages(install, 1),
        "the repos of `os` have no slurmd",
    );
    publish(&head, "slurm-slurmd", "30.05.1");
    has(
        &head.messages(install, 1),
        "slurm-slurmd 30.05.1-1 cannot talk",
    );
    publish(&head, "slurm-slurmd", &slurm.version.number());
    has(&head.messages(install, 1), "30.05.1-1 cannot talk");

    // The site's own part may name another repo.
    let own = "{% include \"builtin/kickstart-system\" %}";
    head.write("templates/kickstart-system.tera", own);
    head.run("apply");
    head.messages(install, 0);
}
