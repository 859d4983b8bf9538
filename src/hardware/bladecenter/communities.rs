//! Where our SNMP v1 community goes among a module's three, without shutting anyone else out.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

const PLACES: [u8; 3] = [1, 2, 3];

/// The options of `snmp` that let `head` in as `ours`. `listing` is what `snmp` prints, an option
/// and its value on each line.
pub fn options(listing: &str, ours: &str, previous: Option<&str>, head: &str) -> Result<String> {
    let settings: HashMap<_, _> = (listing.lines().map(str::trim))
        .map(|line| line.split_once(' ').unwrap_or((line, "")))
        .collect();
    ensure!(
        settings.contains_key("-c1"),
        "it does not list its SNMP communities, so none was changed; add ours by hand"
    );
    let value = |option: String| settings.get(&*option).map_or("", |value| value.trim());
    let name = |number| value(format!("-c{number}"));
    let hosts = |number| PLACES.map(|place| value(format!("-c{number}i{place}")));
    let is_vacant = |host: &str| matches!(host, "" | "0.0.0.0");
    let find = |fits: &dyn Fn(u8) -> bool| PLACES.into_iter().find(|&number| fits(number));

    // Switching the agent on would open the factory's community to everyone.
    let is_off = value("-a".into()).eq_ignore_ascii_case("disabled");
    let is_factory =
        |number| is_off && name(number) == "public" && hosts(number).into_iter().all(is_vacant);
    let is_previous = |number| Some(name(number)) == previous;
    let number = find(&|number| name(number) == ours)
        .or_else(|| find(&is_previous))
        .or_else(|| find(&is_factory))
        .or_else(|| find(&|number| name(number).is_empty()))
        .context("its three SNMP communities are in use; remove one, or declare one as ours")?;
    let spare = find(&|other| other != number && (is_factory(other) || is_previous(other)));
    if let Some(spare) = spare {
        bail!(
            "its SNMP community {spare} is `public` or our previous one, and would stay open; remove it"
        );
    }
    let hosts = hosts(number);
    ensure!(
        is_off || name(number).is_empty() || hosts[0] != "0.0.0.0",
        "its SNMP community {number} is open to every host; list the hosts that may use it, with {head}"
    );
    let place = find(&|place| hosts[usize::from(place) - 1] == head)
        .or_else(|| find(&|place| is_vacant(hosts[usize::from(place) - 1])))
        .with_context(|| {
            format!("its SNMP community {number} has three other hosts; make one of them {head}")
        })?;
    Ok(format!(
        "-c{number} {ours} -c{number}i{place} {head} -ca{number} set"
    ))
}

#[cfg(test)]
mod tests {
    use super::options;

    fn choose(listing: &str) -> String {
        let chosen = options(&listing.replace(',', "\r\n"), "new", Some("old"), "HEAD");
        chosen.unwrap_or_else(|error| error.to_string())
    }

    #[test]
    fn no_other_community_or_host_is_replaced() {
        for (listing, chosen) in [
            ("-a Disabled,-c1 public,-c1i1 0.0.0.0", "-c1 new -c1i1 HEAD"),
            ("-a Enabled,-c1 public,-c1i1 0.0.0.0", "-c2 new -c2i1 HEAD"),
            ("-a Disabled,-c1 public,-c1i1 traps,-c2 b", "-c3 new -c3i1"),
            ("-c1,-c2 old,-c2i1 other,-c2i2 HEAD", "-c2 new -c2i2 HEAD"),
            ("-c1 a,-c3 new,-c3i1 other", "-c3 new -c3i2 HEAD -ca3 set"),
            ("-c1 old,-c3 new", "community 1 is `public` or our previous"),
            ("-a Disabled,-c1 public,-c2 new", "would stay open"),
            ("-a Enabled,-c1 old,-c1i1 0.0.0.0", "open to every host"),
            ("-c1 new,-c1i1 a,-c1i2 b,-c1i3 c", "three other hosts"),
            ("-c1 a,-c2 b,-c3 c", "are in use"),
            ("Error: Command not recognized", "none was changed"),
        ] {
            assert!(choose(listing).contains(chosen), "{}", choose(listing));
        }
    }
}
