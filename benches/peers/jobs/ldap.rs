//! Clients that look the same hundred users up again and again.

use std::fs::{self, File};

use anyhow::{Result, ensure};
use testkit::Background;

use super::usual_site;
use crate::compare::{Run, Targets, measure, title};
use crate::lab::{HEAD, Lab, Server};
use crate::slapd::{self, BASE};
use crate::usage::watch;

const CLIENTS: u32 = 16;

pub fn run(lab: &Lab, targets: &mut Targets) -> Result<()> {
    let (options, directory) = (lab.options, slapd::start(lab)?);
    let each = options.shrunk(1500) * options.seconds();
    let users: Vec<_> = (0..each).map(|n| n % 100 * 97).collect();
    lab.write(
        "names",
        users
            .iter()
            .map(|user| format!("user{user}\n"))
            .collect::<String>(),
    )?;
    title(&format!("LDAP, {CLIENTS} clients"), "Look-ups", "Failed");
    let server = usual_site(lab)?.serve()?;
    let us = measure(options, server.name, || {
        search(lab, &[&server, &directory], 389, &users)
    })?;
    drop(server);
    if !options.only_us {
        let peer = measure(options, directory.name, || {
            search(lab, &[&directory], slapd::PORT, &users)
        })?;
        targets.faster("LDAP", us, peer, 2.0, us.failed == 0.0);
    }
    Ok(())
}

/// Each client has one connection, and one search under way.
fn search(lab: &Lab, servers: &[&Server], port: u16, users: &[u32]) -> Result<Run> {
    let found = |client| lab.path(&format!("found{client}"));
    let start = |client| {
        let mut search = lab.command(&format!(
            "ldapsearch -x -c -LLL -H ldap://{HEAD}:{port} -b {BASE} -f names \
             (&(objectClass=posixAccount)(uid=%s))"
        ));
        Ok(Background::start(
            search.stdout(File::create(found(client))?),
        ))
    };
    let ((), usage) = watch(servers, || {
        let clients: Result<Vec<_>> = lab.nodes.run(|| (0..CLIENTS).map(start).collect());
        for mut client in clients? {
            client.0.wait()?;
        }
        Ok(())
    })?;
    let mut done = 0.0;
    for client in 0..CLIENTS {
        let text = fs::read_to_string(found(client))?;
        let numbers = text
            .lines()
            .filter_map(|line| line.strip_prefix("uidNumber: "));
        // A search that failed leaves a gap.
        let mut asked = users.iter().map(|user| (100_000 + user).to_string());
        for number in numbers {
            ensure!(
                asked.any(|right| right == number),
                "{} gave the user {number}",
                servers[0].name
            );
            done += 1.0;
        }
    }
    Ok(Run {
        done,
        failed: f64::from(CLIENTS) * users.len() as f64 - done,
        seconds: usage.wall,
        latency: [usage.wall / users.len() as f64, f64::NAN],
        usage,
    })
}
