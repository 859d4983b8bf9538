//! Which nodes Torque has, and with what.

use super::*;

#[test]
fn f47_a_node_is_ready_once_a_server_elsewhere_has_it_with_its_properties() {
    let torque = torque();
    let mut head = Head::stopped(SITE);
    {
        let mut server = torque.server();
        (server.name, server.local) = ("pbs".into(), false);
        server.unresolvable.insert("n01".into());
        server.moms.clear();
    }
    let server = "nodes:\n  pbs: {address: 192.0.2.5, role: service}\n";
    head.write("site.yaml", inventory(&torque).replace("nodes:\n", server));
    head.start();
    has(&head.run("render n01 /etc/hosts"), "192.0.2.5 pbs\n");
    warns(&head, "n01: Torque's server cannot look up the name");
    let key = install(&head, "boot-1");
    head.reaches("n01", "checking", "does not know this node yet");

    torque.server().unresolvable.clear();
    head.restart();
    head.reaches("n01", "checking", "pbs_mom has not registered");
    torque.server().moms.insert("n01".into());
    assert_eq!(head.reaches("n01", "ready", "")["batch"]["state"], "idle");
    let properties = |server: &Server| server.nodes["n01"].properties.join(" ");
    assert_eq!(properties(&torque.server()), "myrinet rack1");

    report(&head, &key, "boot-2", "probe myrinet 1\n");
    head.reaches("n01", "ready", "");
    assert_eq!(properties(&torque.server()), "rack1");

    // A server that starts while the name does not resolve forgets the node.
    torque.server().running = false;
    prod(&head);
    warns(&head, "cannot connect to server pbs");
    {
        let mut server = torque.server();
        server.unresolvable.insert("n01".into());
        server.restart();
        assert!(!server.nodes.contains_key("n01"));
        server.unresolvable.clear();
    }
    shows(&head, "n01", "idle");
    assert_eq!(properties(&torque.server()), "rack1");
}

#[test]
fn only_what_we_gave_torque_is_taken_away_and_never_from_under_a_job() {
    let torque = torque();
    torque.qmgr("create node theirs np=8, properties=\"rack1,myrinet\"");
    torque.qmgr("create node n02.cluster.test np=4, properties=bigmem");
    let theirs = torque.server().nodes["theirs"].clone();
    let all = inventory(&torque);
    let mut head = Head::serving(&all);
    shows(&head, "n03", "down");
    let n02 = |server: &Server| {
        let node = &server.nodes["n02.cluster.test"];
        format!("{} {}", node.np, node.properties.join(" "))
    };
    assert_eq!(n02(&torque.server()), "1 bigmem rack1");
    assert!(!torque.server().nodes.contains_key("n02"));

    // qmgr would take these, and the server then not start.
    head.write("site.yaml", all.replace("[rack1]", "[10g]"));
    has(
        &head.messages("apply", 1),
        "n[01-03]: Torque takes only features that start with a letter",
    );
    let long = "y".repeat(200);
    torque.qmgr(&format!("set node n03 properties += {long}"));
    head.apply(&all.replace("rack1", &"z".repeat(60)));
    warns(&head, "n03: Torque takes only 255 bytes");
    torque.server().restart();
    assert!(torque.server().running);
    head.apply(&all.replace("[rack1]", "[rack2]"));
    until(&torque, "the feature is replaced", |server| {
        n02(server) == "1 bigmem rack2"
    });

    let job = start_job(&torque, "n01");
    torque.run(&["pbsnodes", "-o", "-N", "bad DIMM", "n03"]);
    let others = all
        .replace("n[01-03]", "n04")
        .replace("overrides:\n  n03: {boot: memory}\n", "");
    let remove = |head: &Head| {
        head.write("site.yaml", &others);
        head.run("apply --force");
        until(&torque, "n01 is drained", |server| {
            server.nodes["n01"].offline
        });
    };
    remove(&head);
    head.apply(&all);
    until(&torque, "n01 is back", |server| {
        !server.nodes["n01"].offline
    });

    remove(&head);
    head.restart();
    warns(
        &head,
        "n03: it left the inventory, but someone else has it offline",
    );
    assert!(torque.server().nodes.contains_key("n01"));
    torque.run(&["qdel", &job]);
    until(&torque, "n01 is deleted", |server| {
        !server.nodes.contains_key("n01")
    });
    let server = torque.server();
    let names = Vec::from_iter(server.nodes.keys());
    assert_eq!(names, ["n02.cluster.test", "n03", "n04", "theirs"]);
    assert_eq!(server.nodes["theirs"], theirs);
    assert!(!server.nodes["n02.cluster.test"].offline);
}

#[test]
fn an_observed_torque_is_never_changed() {
    let torque = torque();
    torque.qmgr("create node n01 np=4");
    let head = Head::serving(&(SITE.to_owned() + &torque.yaml("manage: observe")));
    shows(&head, "n01", "idle");
    has(&head.messages("drain n01 --reason x", 1), "manage: observe");
    install(&head, "boot-1");
    head.reaches("n01", "ready", "");
    let looks = |line: &String| line.ends_with(" -a") || line.starts_with("qselect");
    let history = torque.server().history.clone();
    assert!(history.iter().all(looks), "{history:?}");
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
        "$pbsserver pbs:15101\n$usecp *:/home /home\n"
    );
}
