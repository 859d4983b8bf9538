//! Following a packet through chains of rules, as `nft --json` lists them. A rule that we cannot
//! judge is followed both ways.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::matching::{Packet, Sets};

/// How many jumps are followed. The kernel's own limit on jumps is 16.
const MOST_DEPTH: usize = 64;

/// The full name of a chain.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chain {
    /// Its nftables family, or the iptables program that has it.
    pub family: String,
    pub table: String,
    pub name: String,
}

/// All of this machine's chains, rules and sets.
#[derive(Default)]
pub struct Ruleset {
    /// The chains that see incoming IPv4, each with whether its policy is to drop.
    hooked: Vec<(Chain, bool)>,
    rules: BTreeMap<Chain, Vec<Value>>,
    /// The named sets, by family and table.
    sets: HashMap<(String, String), Sets>,
}

/// How a packet may leave a chain or a rule.
#[derive(Clone, Copy, Default)]
struct Exits {
    accepted: bool,
    dropped: bool,
    returned: bool,
    /// It goes on to the next rule.
    onward: bool,
}

impl Exits {
    const NONE: Self = Self {
        accepted: false,
        dropped: false,
        returned: false,
        onward: false,
    };
    const ONWARD: Self = Self {
        onward: true,
        ..Self::NONE
    };
    const ANY: Self = Self {
        accepted: true,
        dropped: true,
        returned: true,
        onward: true,
    };
}

impl Ruleset {
    pub fn new(objects: Vec<Value>) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let chain = |object: &Value, key: &str| Chain {
            family: text(&object["family"]),
            table: text(&object["table"]),
            name: text(&object[key]),
        };
        let dormant = objects.iter().map(|object| &object["table"]);
        let dormant = dormant.filter(|table| table["flags"].to_string().contains("dormant"));
        let dormant =
            Vec::from_iter(dormant.map(|table| (text(&table["family"]), text(&table["name"]))));
        let mut ruleset = Self::default();
        for object in &objects {
            if let Some(rule) = object.get("rule") {
                let rules = ruleset.rules.entry(chain(rule, "chain")).or_default();
                rules.push(rule["expr"].clone());
            } else if let Some(set) = object.get("set").or(object.get("map")) {
                let Chain {
                    family,
                    table,
                    name,
                } = chain(set, "name");
                ruleset
                    .sets
                    .entry((family, table))
                    .or_default()
                    .insert(name, set["elem"].clone());
            } else if let Some(declared) = object.get("chain") {
                let chain = chain(declared, "name");
                ruleset.rules.entry(chain.clone()).or_default();
                if (chain.family.starts_with("iptables")
                    || ["ip", "inet"].contains(&&*chain.family))
                    && declared["type"] == "filter"
                    && (declared["hook"] == "input" || declared["hook"] == "prerouting")
                    && !dormant.contains(&(chain.family.clone(), chain.table.clone()))
                {
                    ruleset.hooked.push((chain, declared["policy"] == "drop"));
                }
            }
        }
        ruleset
    }

    pub fn has_chain(&self, name: &str) -> bool {
        self.rules.keys().any(|chain| chain.name == name)
    }

    /// The chains that may drop the packet, each with whether it surely does.
    pub fn obstacles(&self, packet: &Packet) -> Vec<(Chain, bool)> {
        let (mut obstacles, no_sets) = (Vec::new(), Sets::new());
        for (chain, drops_the_rest) in &self.hooked {
            let sets = self.sets.get(&(chain.family.clone(), chain.table.clone()));
            let mut walk = Walk {
                rules: &self.rules,
                sets: sets.unwrap_or(&no_sets),
                start: chain,
                packet,
                known: HashMap::new(),
            };
            let exits = walk.chain(&chain.name, 0);
            let passes = exits.accepted || (exits.returned && !drops_the_rest);
            if exits.dropped || (exits.returned && *drops_the_rest) {
                obstacles.push((chain.clone(), !passes));
            }
        }
        obstacles
    }
}

struct Walk<'a> {
    rules: &'a BTreeMap<Chain, Vec<Value>>,
    sets: &'a Sets,
    start: &'a Chain,
    packet: &'a Packet<'a>,
    /// The chains followed so far, so that each is followed once however many rules jump to it.
    known: HashMap<String, Exits>,
}

impl Walk<'_> {
    fn chain(&mut self, name: &str, depth: usize) -> Exits {
        if let Some(exits) = self.known.get(name) {
            return *exits;
        }
        let chain = Chain {
            name: name.to_owned(),
            ..self.start.clone()
        };
        let Some(rules) = self.rules.get(&chain).filter(|_| depth < MOST_DEPTH) else {
            return Exits::ANY;
        };
        let mut exits = Exits::ONWARD;
        for rule in rules {
            let here = self.rule(rule, depth);
            exits = Exits {
                accepted: exits.accepted || here.accepted,
                dropped: exits.dropped || here.dropped,
                returned: exits.returned || here.returned,
                onward: here.onward,
            };
            if !exits.onward {
                break;
            }
        }
        exits.returned |= std::mem::take(&mut exits.onward);
        self.known.insert(name.to_owned(), exits);
        exits
    }

    fn rule(&mut self, statements: &Value, depth: usize) -> Exits {
        let mut unsure = false;
        for statement in statements.as_array().into_iter().flatten() {
            let verdict = match statement.get("vmap") {
                Some(map) => match self.packet.look_up(map, self.sets) {
                    Some(Some(verdict)) => self.verdict(verdict, depth),
                    Some(None) => return Exits::ONWARD,
                    None => Some(Exits::ANY),
                },
                None => self.verdict(statement, depth),
            };
            if let Some(exits) = verdict {
                return Exits {
                    onward: exits.onward || unsure,
                    ..exits
                };
            }
            match self.packet.passes(statement, self.sets) {
                Some(true) => {}
                Some(false) => return Exits::ONWARD,
                None => unsure = true,
            }
        }
        Exits::ONWARD
    }

    /// Where a verdict leads, or `None` if the statement is no verdict.
    fn verdict(&mut self, statement: &Value, depth: usize) -> Option<Exits> {
        let (kind, details) = statement.as_object()?.iter().next()?;
        Some(match kind.as_str() {
            "accept" => Exits {
                accepted: true,
                ..Exits::NONE
            },
            "drop" | "reject" => Exits {
                dropped: true,
                ..Exits::NONE
            },
            "return" => Exits {
                returned: true,
                ..Exits::NONE
            },
            "continue" => Exits::ONWARD,
            "goto" => self.chain(details["target"].as_str()?, depth + 1),
            "jump" => {
                let exits = self.chain(details["target"].as_str()?, depth + 1);
                Exits {
                    onward: exits.returned,
                    returned: false,
                    ..exits
                }
            }
            "queue" => Exits::ANY,
            "xt" if details["name"] == "REJECT" => Exits {
                dropped: true,
                ..Exits::NONE
            },
            _ => return None,
        })
    }
}
