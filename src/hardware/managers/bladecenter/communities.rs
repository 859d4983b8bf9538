//! Where our SNMP v1 community goes among a module's three, without shutting anyone else out.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

const PLACES: [u8; 3] = [1, 2, 3];
/// The wildcard. As a community's first host it means every host, and as another it means none.
const ANY: &str = "0.0.0.0";

/// A module's SNMP v1 settings, and the community that we want there.
pub struct Communities<'a> {
    settings: HashMap<&'a str, &'a str>,
    ours: &'a str,
    previous: Option<&'a str>,
}

impl<'a> Communities<'a> {
    /// Parses `listing`, which is what `snmp` prints, an option and its value on each line.
    pub fn read(listing: &'a str, ours: &'a str, previous: Option<&'a str>) -> Self {
        let lines = listing.lines().map(str::trim);
        let settings = HashMap::from_iter(lines.map(|it| it.split_once(' ').unwrap_or((it, ""))));
        Self {
            settings,
            ours,
            previous,
        }
    }

    /// The options of `snmp` that let `head` in.
    pub fn options(&self, head: &str) -> Result<String> {
        ensure!(
            self.settings.contains_key("-c1"),
            "it does not list its SNMP communities, so none was changed; add ours by hand"
        );
        let is_vacant = |host: &str| matches!(host, "" | ANY);
        let is_factory = |number| {
            self.is_off()
                && self.name(number) == "public"
                && self.hosts(number).into_iter().all(is_vacant)
        };
        let number = find(|number| self.name(number) == self.ours)
            .or_else(|| find(|number| self.is_previous(number)))
            .or_else(|| find(is_factory))
            .or_else(|| find(|number| self.name(number).is_empty()))
            .context("its three SNMP communities are in use; remove one, or declare one as ours")?;
        self.refuse_open(number)?;
        let hosts = self.hosts(number);
        let host = |place: u8| hosts[usize::from(place) - 1];
        let place = find(|place| host(place) == head && hosts[0] != ANY)
            .or_else(|| find(|place| is_vacant(host(place))))
            .with_context(|| {
                format!(
                    "its SNMP community {number} has three other hosts; make one of them {head}"
                )
            })?;
        let ours = self.ours;
        Ok(format!(
            "-c{number} {ours} -c{number}i{place} {head} -ca{number} set"
        ))
    }

    /// Refuses a community that is left open, on a module where ours answers already.
    pub fn check(&self) -> Result<()> {
        find(|number| self.name(number) == self.ours).map_or(Ok(()), |it| self.refuse_open(it))
    }

    /// Refuses a community that would be open. `ours` is the number that ours has or gets.
    fn refuse_open(&self, ours: u8) -> Result<()> {
        let is_open = |number| !self.name(number).is_empty() && self.hosts(number)[0] == ANY;
        if let Some(old) = find(|other| other != ours && self.is_previous(other)) {
            bail!("its SNMP community {old} is our previous one, and would stay open; remove it");
        }
        // Switching the agent on opens the others. While it is off, ours can safely be closed.
        if let Some(open) = find(|number| (number != ours) == self.is_off() && is_open(number)) {
            bail!(
                "its SNMP community {open} is open to every host; list the hosts that may use it"
            );
        }
        Ok(())
    }

    fn value(&self, option: &str) -> &str {
        self.settings.get(option).map_or("", |value| value.trim())
    }

    fn name(&self, number: u8) -> &str {
        self.value(&format!("-c{number}"))
    }

    fn hosts(&self, number: u8) -> [&str; 3] {
        PLACES.map(|place| self.value(&format!("-c{number}i{place}")))
    }

    fn is_previous(&self, number: u8) -> bool {
        Some(self.name(number)) == self.previous
    }

    fn is_off(&self) -> bool {
        self.value("-a").eq_ignore_ascii_case("disabled")
    }
}

fn find(fits: impl Fn(u8) -> bool) -> Option<u8> {
    PLACES.into_iter().find(|&number| fits(number))
}

#[cfg(test)]
mod tests {
    use super::Communities;

    fn choose(listing: &str) -> String {
        let listing = listing.replace(',', "\r\n");
        let chosen = Communities::read(&listing, "new", Some("old")).options("HEAD");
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
            ("-c1 old,-c3 new", "community 1 is our previous"),
            ("-a Disabled,-c1 public,-c1i1 0.0.0.0,-c2 new", "1 is open"),
            ("-a Disabled,-c1,-c2 private,-c2i1 0.0.0.0", "2 is open"),
            ("-a Disabled,-c1 new,-c1i1 0.0.0.0,-c1i2 HEAD", "-c1i1 HEAD"),
            ("-a Enabled,-c1 old,-c1i1 0.0.0.0", "open to every host"),
            ("-c1 new,-c1i1 a,-c1i2 b,-c1i3 c", "three other hosts"),
            ("-c1 a,-c2 b,-c3 c", "are in use"),
            ("Error: Command not recognized", "none was changed"),
        ] {
            assert!(choose(listing).contains(chosen), "{}", choose(listing));
        }
    }
}
