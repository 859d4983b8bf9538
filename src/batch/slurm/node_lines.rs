//! The `NodeName` lines of slurm.conf and gres.conf, read and rewritten for each node apart.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::hostlist;

/// The keys whose value has an item for each node of the line.
const LISTS: [&str; 4] = ["nodename", "nodeaddr", "nodehostname", "bcastaddr"];

/// A node's values, by key in lower case.
pub type Attributes = BTreeMap<String, String>;

/// One line that names nodes.
pub struct NodeLine<'a> {
    /// Each of [`LISTS`] that it has, with its key as it is spelled. The names come first.
    lists: Vec<(&'a str, Vec<String>)>,
    /// Its other words.
    pub words: Vec<&'a str>,
}

impl<'a> NodeLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let mut all = line.split('#').next()?.split_whitespace();
        let (key, names) = all.next()?.split_once('=')?;
        key.eq_ignore_ascii_case("nodename").then_some(())?;
        let (mut lists, mut words) = (vec![(key, hostlist::expand(names).ok()?)], Vec::new());
        for word in all {
            let list = word.split_once('=').filter(|_| is_one_of(word, &LISTS));
            match list.and_then(|(key, list)| Some((key, hostlist::expand(list).ok()?))) {
                Some(list) if list.1.len() == lists[0].1.len() => lists.push(list),
                _ => words.push(word),
            }
        }
        Some(Self { lists, words })
    }

    pub fn names(&self) -> &[String] {
        &self.lists[0].1
    }

    /// The line again, with the words that `words_of` gives each node. A node with none is left out.
    pub fn rewrite(&self, words_of: impl Fn(&str) -> Option<String>) -> String {
        let mut positions: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (position, name) in self.names().iter().enumerate() {
            if let Some(words) = words_of(name) {
                positions.entry(words).or_default().push(position);
            }
        }
        let mut text = String::new();
        for (words, positions) in positions {
            for (key, items) in &self.lists {
                let items = positions.iter().map(|&position| &*items[position]);
                text += &format!("{key}={} ", hostlist::fold(items));
            }
            text += &format!("{words}\n");
        }
        text
    }
}

/// Whether `word` sets one of `keys`.
pub fn is_one_of(word: &str, keys: &[&str]) -> bool {
    let key = word.split_once('=').map(|(key, _)| key);
    key.is_some_and(|key| keys.iter().any(|one| key.eq_ignore_ascii_case(one)))
}

/// `conf` with each continued line as one.
pub fn joined(conf: &str) -> String {
    conf.replace("\\\n", " ")
}

/// Each node of a slurm.conf with its attributes, those of `DEFAULT` lines too, and without [`LISTS`].
pub fn by_node(conf: &str) -> HashMap<String, Rc<Attributes>> {
    let (mut nodes, mut defaults) = (HashMap::new(), Attributes::new());
    for line in joined(conf).lines().filter_map(NodeLine::parse) {
        let mut attributes = defaults.clone();
        let pairs = line.words.iter().filter_map(|word| word.split_once('='));
        attributes.extend(pairs.map(|(key, value)| (key.to_lowercase(), value.to_owned())));
        match line.names() {
            [name] if name.eq_ignore_ascii_case("default") => defaults = attributes,
            names => {
                let attributes = Rc::new(attributes);
                nodes.extend(names.iter().map(|name| (name.clone(), attributes.clone())));
            }
        }
    }
    nodes
}
