//! Repos and the batch system.

use std::net::TcpListener;
use std::process::Command;

use testkit::head::{Head, SITE};
use testkit::{Background, Slurm, eventually, has};

use super::doctor;

#[test]
fn each_repo_is_asked_for_its_index_and_a_silent_one_is_given_up() {
    let repos = "repos:
  good: {type: rpm, url: 'http://127.0.0.1:8001/el'}
  wrong: {type: deb, url: 'http://127.0.0.1:8001/debian', suites: [bookworm]}
  closed: {type: rpm, url: 'http://127.0.0.1:8002/'}
  folder: {type: rpm, dir: absent/}
";
    let head = Head::stopped(&format!("{SITE}{repos}"));
    head.write("www/el/repodata/repomd.xml", "<repomd/>");
    let mut httpd = Command::new("busybox");
    httpd
        .args(["httpd", "-f", "-p", "127.0.0.1:8001", "-h"])
        .arg(head.path("www"));
    let _httpd = head.network.run(|| Background::start(&mut httpd));
    let direct = "export no_proxy=127.0.0.1 NO_PROXY=127.0.0.1";
    let found = eventually("the server is up", || {
        Some(super::after(&head, direct, "repos"))
            .filter(|found| found.contains("ok: good") && found.contains("wrong: its server"))
    });
    has(
        &found,
        "problem: wrong: its server answers, but has no dists/bookworm/InRelease",
    );
    has(
        &found,
        "problem: closed: http://127.0.0.1:8002/repodata/repomd.xml is unreachable",
    );
    has(&found, "problem: folder: cannot read");

    let _silent = head
        .network
        .run(|| TcpListener::bind("127.0.0.1:8002").unwrap());
    has(
        &super::after(&head, direct, "repos --timeout 1"),
        "problem: the repo closed gave no answer in time",
    );
}

#[test]
fn slurm_is_asked_and_is_not_expected_before_its_first_configuration() {
    let mut head = Head::stopped(SITE);
    let slurm = Slurm::new(&head.network);
    head.write("site.yaml", format!("{SITE}{}", slurm.yaml()));
    has(
        &doctor(&head, "batch --timeout 1"),
        "slurm.conf is not written yet | `provision serve` writes it",
    );
    head.start();
    eventually("Slurm answers", || {
        doctor(&head, "batch")
            .contains("ok: it answers, and knows 3 nodes")
            .then_some(())
    });
    head.write(
        "site.yaml",
        format!("{SITE}batch: {{type: slurm, prefix: [\"false\"]}}\n"),
    );
    has(&doctor(&head, "batch"), "problem: `squeue");
}
