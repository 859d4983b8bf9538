//! Every outside service takes our request and never answers. How each is given up is tested with
//! that service.

use std::net::{TcpListener, UdpSocket};
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT, HEAD_URL};
use testkit::{Background, eventually, has, succeed};

const OUTSIDE: &str = r#"
credentials: {bmc: {user: admin, password: {env: ROOT_HASH}}}
repos: {far: {type: files, url: "http://127.0.0.1:7001/"}}
ldap: {upstream: ["ldap://127.0.0.1:7002"], tls: none, base: "dc=test"}
hooks: {chat: {url: "http://127.0.0.1:7003/"}}
batch: {type: torque, server: head, prefix: [sh, hang.sh]}
"#;
const MANAGER: &str =
    "  n02: {manager: {type: redfish, address: 127.0.0.1, port: 7005, credentials: bmc}}\n";

#[test]
fn nodes_install_admins_are_answered_and_the_daemon_stops_while_all_of_them_hang() {
    let mut head = Head::serving(SITE);
    let silent = Vec::from_iter((7001..=7005).map(|port| {
        let listener = (head.network).run(|| TcpListener::bind(("127.0.0.1", port)).unwrap());
        listener.set_nonblocking(true).unwrap();
        listener
    }));
    let resolver = head
        .network
        .run(|| UdpSocket::bind("127.0.0.2:53").unwrap());
    resolver.set_nonblocking(true).unwrap();
    // No node is armed while the batch system cannot say whether it has jobs.
    head.run("install n01 --yes");
    head.kill();
    let site = SITE.replace("forward: []", "forward: [127.0.0.2]") + MANAGER + OUTSIDE;
    head.write("site.yaml", &site);
    let mut serve = head.command("serve --apply");
    head.write("hang.sh", "exec curl -sm80 http://127.0.0.1:7004/");
    serve.current_dir(head.path(""));
    serve
        .env("no_proxy", "127.0.0.1")
        .env("NO_PROXY", "127.0.0.1");
    head.start_by(serve);

    let client = |words: &str| {
        let words = Vec::from_iter(words.split(' '));
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        head.nodes.run(|| Background::start(&mut command))
    };
    let _waiting = [
        client(&format!(
            "curl -sm80 --noproxy * {HEAD_URL}/mirror/far/file"
        )),
        client("dig @192.0.2.1 far.example"),
        client("ldapsearch -x -H ldap://192.0.2.1 -b dc=test uid=alice"),
        Background::start(head.command("power status n02").stderr(Stdio::null())),
    ];
    let n01 = Blade::new(&head.nodes, 1);
    n01.report_in(&n01.install(), "one", GOOD_REPORT);
    let _held = Vec::from_iter(silent.iter().map(|listener| {
        eventually(&format!("{listener:?} is called"), || {
            listener.accept().ok()
        })
    }));
    eventually("a query is forwarded", || resolver.recv(&mut [0; 512]).ok());

    head.reaches("n01", "checking", "batch system");
    has(&head.run("log n01"), "installed");
    let dig = ["+short", "@192.0.2.1", "n01.cluster.test"];
    let answer = head.nodes.run(|| succeed(Command::new("dig").args(dig)));
    assert_eq!(answer, "192.0.2.11\n");

    // This apply waits for the batch system to say whether n02 has jobs.
    head.write(
        "site.yaml",
        site.replace("\"n[01-03]\"", "\"n[01,03]\"")
            .replace(MANAGER, ""),
    );
    head.signal(Signal::SIGHUP);
    eventually("it has begun", || {
        head.log().contains("SIGHUP").then_some(())
    });
    head.stop();
    has(
        &head.run("history --last 1"),
        "apply (SIGHUP)  [unfinished]",
    );
}
