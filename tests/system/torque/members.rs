//! Which nodes Torque has, and with what.

use super::*;

#[test]
fn a_node_is_ready_once_a_server_elsewhere_has_it_with_its_properties() {
    let torque = Torque::start_named("pbs");
    torque.set_resolves("n01", false);
    let mut head = Head::stopped(SITE);
    let server = "nodes:\n  pbs: {address: 192.0.2.5, role: service}\n";
    head.write("site.yaml", inventory(&torque).replace("nodes:\n", server));
    head.start();
    has(&head.run("render n01 /etc/hosts"), "192.0.2.5 pbs\n");
    warns(&head, "n01: Torque's server cannot look up the name");
    let key = install(&head, "boot-1");
    head.reaches("n01", "checking", "does not know this node yet");

    torque.set_resolves("n01", true);
    head.restart();
    head.reaches("n01", "checking", "pbs_mom has not registered");
    torque.start_moms(&["n01"]);
    assert_eq!(head.reaches("n01", "ready", "")["batch"]["state"], "idle");
    assert_eq!(torque.node("n01").hardware(), "1 myrinet rack1");

    report(&head, &key, "boot-2", "probe myrinet 1\n");
    head.reaches("n01", "ready", "");
    assert_eq!(torque.node("n01").hardware(), "1 rack1");

    // A server that starts while the name does not resolve forgets the node.
    torque.run(&["host.sh", "stop-server"]);
    head.run("apply");
    warns(&head, "cannot connect to server pbs");
    torque.set_resolves("n01", false);
    torque.run(&["host.sh", "start-server"]);
    assert!(!torque.nodes().contains_key("n01"));
    torque.set_resolves("n01", true);
    shows(&head, "n01", "idle");
    assert_eq!(torque.node("n01").hardware(), "1 rack1");
}

#[test]
fn only_what_we_gave_torque_is_taken_away_and_never_from_under_a_job() {
    let torque = torque();
    torque.qmgr("create node theirs np=8, properties=\"rack1,myrinet\"");
    torque.qmgr("create node n02.cluster.test np=4, properties=bigmem");
    until("they are admitted", || {
        !torque.nodes().values().any(|node| node.is("offline"))
    });
    let theirs = torque.node("theirs");
    let all = inventory(&torque);
    let mut head = Head::serving(&all);
    shows(&head, "n03", "down");
    let n02 = || torque.node("n02.cluster.test");
    assert_eq!(n02().hardware(), "1 bigmem rack1");
    assert!(!torque.nodes().contains_key("n02"));

    // qmgr would take these, and the server then not start.
    head.write("site.yaml", all.replace("[rack1]", "[10g]"));
    has(
        &head.messages("apply", 1),
        "n[01-03]: Torque takes only features that start with a letter",
    );
    let long = "y".repeat(220);
    torque.qmgr(&format!("set node n03 properties += {long}"));
    head.apply(&all.replace("rack1", &"z".repeat(30)));
    warns(&head, "n03: Torque takes only 255 bytes");
    torque.run(&["host.sh", "stop-server"]);
    torque.run(&["host.sh", "start-server"]);
    head.apply(&all.replace("[rack1]", "[rack2]"));
    until("the feature is replaced", || {
        n02().hardware() == "1 bigmem rack2"
    });

    let job = torque.start_job("n01");
    torque.run(&["pbsnodes", "-o", "-N", "bad DIMM", "n03"]);
    let others = all
        .replace("n[01-03]", "n04")
        .replace("overrides:\n  n03: {boot: memory}\n", "");
    let remove = |head: &Head| {
        head.write("site.yaml", &others);
        head.run("apply --force");
        until("n01 is drained", || torque.node("n01").is("offline"));
    };
    remove(&head);
    head.apply(&all);
    until("n01 is back", || !torque.node("n01").is("offline"));

    remove(&head);
    head.restart();
    warns(
        &head,
        "n03: it left the inventory, but someone else has it offline",
    );
    assert!(torque.nodes().contains_key("n01"));
    torque.delete(&job);
    until("n01 is deleted", || !torque.nodes().contains_key("n01"));
    let names = Vec::from_iter(torque.nodes().into_keys());
    assert_eq!(names, ["n02.cluster.test", "n03", "n04", "theirs"]);
    assert_eq!(torque.node("theirs"), theirs);
    assert!(!n02().is("offline"));
}

#[test]
fn an_observed_torque_is_never_changed() {
    let torque = torque();
    torque.qmgr("create node n01 np=4");
    let (log, script) = (torque.path("commands"), torque.path("logged"));
    let inner = torque.prefix().join(" ");
    let text = format!(r#"echo "$@" >>{}; exec {inner} "$@""#, log.display());
    std::fs::write(&script, text).unwrap();
    let prefix = ["sh", script.to_str().unwrap()];
    let batch = format!("batch: {{type: torque, manage: observe, prefix: {prefix:?}}}\n");
    let head = Head::serving(&(SITE.to_owned() + &batch));
    shows(&head, "n01", "idle");
    has(&head.messages("drain n01 --reason x", 1), "manage: observe");
    install(&head, "boot-1");
    head.reaches("n01", "ready", "");
    let looks = |line: &str| line == "pbsnodes -a" || line.starts_with("qselect");
    let commands = std::fs::read_to_string(log).unwrap();
    assert!(commands.lines().all(looks), "{commands}");
}

#[test]
fn a_node_with_an_image_is_told_its_server_and_what_is_shared() {
    let mounts = "    cpus: 1\n    mounts: {/home: {from: 'files:/home', type: nfs}}\n";
    let batch = "batch: {type: torque, server: pbs, address: 192.0.2.5, port: 15101}\n";
    let head = Head::stopped(&(SITE.replace("    cpus: 1\n", mounts) + batch));
    let file = |name: &str| head.run(&format!("render n01 /var/spool/torque/{name}"));
    assert_eq!(file("server_name"), "pbs:15101\n");
    assert_eq!(
        file("mom_priv/config"),
        "$pbsserver pbs:15101\n$pbsclient pbs\n$usecp *:/home /home\n"
    );
}

#[test]
fn root_is_a_manager_of_a_server_here_on_another_port() {
    let here = provision::render::this_host();
    let torque = Torque::start_named(&format!("{here}:15051"));
    let head = with_queues(&torque, "queues: {q: {default: true, needs: [N2]}}");
    assert_eq!(head.run("batch plan"), "");
    // On another port, 2.5 does not know its own host as a source of jobs.
    torque.qmgr(&format!("set server submit_hosts = {here}:15051"));
    assert_eq!(torque.place(""), ["n02"]);
    head.run("drain n01 --reason x");
}
