//! From NODES on a command line to nodes: ranges, wildcards and groups.

use std::borrow::Cow;
use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail, ensure};

use super::cluster::Groups;
use super::{Cluster, Node, Role};
use crate::nodeset;
use crate::text::{closest, printable};

/// What `@state:` accepts.
pub const STATES: [&str; 12] = [
    "declared",
    "armed",
    "booting",
    "installing",
    "rebooting",
    "checking",
    "ready",
    "stalled",
    "failed",
    "unhealthy",
    "offline",
    "unmanaged",
];

const KINDS: [&str; 6] = ["rack", "chassis", "profile", "feature", "state", "role"];

/// The most patterns in one expression, since each is tried on every node.
const MAX_PATTERNS: usize = 1000;

type States<'a> = &'a dyn Fn(&Node) -> Option<&'static str>;

impl Cluster {
    /// The nodes of an expression, in natural order. An unknown name is an error, and an empty
    /// result is not. Empty slots are passed over. `states` answers for `@state:`.
    pub fn select(&self, expression: &str, states: States) -> Result<Vec<&Node>> {
        let chosen = nodeset::evaluate(expression, |term| {
            let nodes = match term.strip_prefix('@') {
                Some(groups) => self.groups(groups, states)?,
                None => self.named(&term.to_lowercase())?,
            };
            Ok(nodes.into_iter().map(|node| node.name.as_str()).collect())
        })?;
        let mut nodes = Vec::from_iter(chosen.into_iter().filter_map(|name| self.node(name)));
        nodes.sort_by_cached_key(|node| nodeset::natural_key(&node.name));
        Ok(nodes)
    }

    fn named(&self, term: &str) -> Result<Vec<&Node>> {
        let names = nodeset::expand_term(term)?;
        if term.contains(['*', '?']) {
            ensure!(
                names.len() <= MAX_PATTERNS,
                "a range with a wildcard may expand to {MAX_PATTERNS} patterns; use `&` to join the two"
            );
            let nodes = self.matching(|node| names.iter().any(|pattern| fits(pattern, &node.name)));
            if nodes.is_empty() {
                bail!("no node matches `{}`", printable(term, 80));
            }
            return Ok(nodes);
        }
        let suffix = format!(".{}", self.site.domain);
        let (mut nodes, mut missing) = (Vec::new(), Vec::new());
        for name in &names {
            let name = name.strip_suffix(&suffix).unwrap_or(name);
            match self.node(name) {
                Some(node) => nodes.push(node),
                None if self.absent.contains(name) => {}
                None => missing.push(name),
            }
        }
        let Some(&first) = missing.first() else {
            return Ok(nodes);
        };
        let known = self.nodes().iter().map(|node| node.name.as_str());
        let hint = if self
            .site
            .chassis
            .iter()
            .any(|chassis| chassis.name == first)
        {
            format!("for the blades of that chassis, write `@{first}`")
        } else if let Some(meant) =
            padded_otherwise(first, known.clone()).or_else(|| closest(first, known))
        {
            format!("did you mean `{meant}`?")
        } else {
            "`provision nodes` lists them".to_owned()
        };
        bail!(
            "there is no node `{}`; {hint}",
            printable(&nodeset::fold(missing), 200)
        )
    }

    fn matching(&self, wanted: impl Fn(&Node) -> bool) -> Vec<&Node> {
        self.nodes().iter().filter(|node| wanted(node)).collect()
    }

    /// The members of `rack:[1-2]` or `r1c2`.
    fn groups(&self, term: &str, states: States) -> Result<Vec<&Node>> {
        let (kinds, names) = match term.split_once(':') {
            Some((kind, names)) => match KINDS
                .iter()
                .position(|known| known.eq_ignore_ascii_case(kind))
            {
                Some(position) => (&KINDS[position..=position], names),
                None => return Err(unknown("kind of group", kind, KINDS)),
            },
            None => (&KINDS[1..4], term),
        };
        let known = Vec::from_iter(
            kinds
                .iter()
                .map(|&kind| (kind, self.groups_of_kind(kind, states))),
        );
        let mut wanted = BTreeSet::new();
        for name in nodeset::expand_term(names)? {
            let spelled = |kind| match kind {
                "rack" => name
                    .parse::<u32>()
                    .map_or(name.clone(), |rack| rack.to_string()),
                "chassis" | "state" | "role" => name.to_lowercase(),
                _ => name.clone(),
            };
            let found = (known.iter())
                .filter_map(|(kind, groups)| Some((*kind, groups.get_key_value(&spelled(kind))?)));
            match Vec::from_iter(found)[..] {
                [(_, group)] => wanted.insert(group),
                [(one, (name, _)), (other, _), ..] => bail!(
                    "`@{name}` is both a {one} and a {other}; write `@{one}:{name}` or `@{other}:{name}`"
                ),
                [] => {
                    let what = if let [kind] = kinds {
                        kind
                    } else {
                        "chassis, profile or feature"
                    };
                    let all = known
                        .iter()
                        .flat_map(|(_, groups)| groups.keys())
                        .map(String::as_str);
                    return Err(unknown(what, &name, all));
                }
            };
        }
        let positions = BTreeSet::from_iter(wanted.into_iter().flat_map(|(_, members)| members));
        Ok(positions.into_iter().map(|&at| &self.nodes()[at]).collect())
    }

    /// Only states change, so the other kinds are indexed once.
    fn groups_of_kind(&self, kind: &str, states: States) -> Cow<'_, Groups> {
        if kind == "state" {
            return Cow::Owned(self.index_groups(kind, states));
        }
        let index = self.group_index.get_or_init(|| {
            let fixed = KINDS.into_iter().filter(|&kind| kind != "state");
            (fixed.map(|kind| (kind, self.index_groups(kind, states)))).collect()
        });
        Cow::Borrowed(&index[kind])
    }

    fn index_groups(&self, kind: &str, states: States) -> Groups {
        let may_be_empty: Vec<&str> = match kind {
            "role" => Role::ALL.map(|role| role.name()).into(),
            "state" => STATES.into(),
            "chassis" => self.site.chassis.iter().map(|one| &*one.name).collect(),
            _ => Vec::new(),
        };
        let empty = |name: &str| (name.to_owned(), Vec::new());
        let mut groups = Groups::from_iter(may_be_empty.into_iter().map(empty));
        for (position, node) in self.nodes().iter().enumerate() {
            for name in groups_of(node, kind, states) {
                groups.entry(name).or_default().push(position);
            }
        }
        groups
    }
}

impl Node {
    /// The names of its groups of one kind, such as `rack`. States are not known here.
    pub fn groups(&self, kind: &str) -> Vec<String> {
        groups_of(self, kind, &|_| None)
    }
}

fn groups_of(node: &Node, kind: &str, states: States) -> Vec<String> {
    let settings = &node.settings;
    match kind {
        "rack" => node.rack.iter().map(u32::to_string).collect(),
        "chassis" => Vec::from_iter(node.chassis.clone()),
        "profile" => Vec::from_iter(node.profile.clone()),
        "role" => vec![settings.role.name().to_owned()],
        "feature" => settings
            .features
            .iter()
            .chain(settings.probes.keys())
            .cloned()
            .collect(),
        _ => Vec::from_iter(states(node).map(str::to_owned)),
    }
}

fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> anyhow::Error {
    let known = Vec::from_iter(known);
    let hint = match closest(name, known.iter().copied()) {
        _ if known.is_empty() => "no node has one".to_owned(),
        Some(meant) if name.len() > 2 => format!("did you mean `{meant}`?"),
        _ => format!("choose from {}", printable(&nodeset::fold(known), 200)),
    };
    anyhow!("there is no {what} `{}`; {hint}", printable(name, 80))
}

/// A known name that differs only in its zeros: `n01` for `n1`.
fn padded_otherwise<'a>(name: &str, mut known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let unpadded = |name| {
        let mut key = nodeset::natural_key(name);
        key.truncate(key.len() - str::len(name));
        key
    };
    let wanted = unpadded(name);
    known.find(|&candidate| unpadded(candidate) == wanted)
}

/// Matches `*` and `?` as a shell does.
fn fits(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (pattern.as_bytes(), name.as_bytes());
    let (mut p, mut n, mut last_star) = (0, 0, None);
    while n < name.len() {
        match (pattern.get(p), last_star) {
            (Some(b'*'), _) => (p, last_star) = (p + 1, Some((p + 1, n))),
            (Some(&wanted), _) if wanted == b'?' || wanted == name[n] => (p, n) = (p + 1, n + 1),
            (_, Some((after, from))) => {
                (p, n, last_star) = (after, from + 1, Some((after, from + 1)))
            }
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|&byte| byte == b'*')
}
