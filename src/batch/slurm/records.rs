//! The `KEY=VALUE` words of slurm.conf and of `scontrol show`.

use std::collections::BTreeMap;

/// What `batch plan` compares of a partition, and what Slurm shows if the file does not say.
pub const COMPARED: [(&str, &str); 8] = [
    ("Nodes", "(null)"),
    ("Default", "NO"),
    ("MaxTime", "UNLIMITED"),
    ("DefaultTime", "NONE"),
    ("MinNodes", "0"),
    ("MaxNodes", "UNLIMITED"),
    ("AllowGroups", "ALL"),
    ("PriorityTier", "1"),
];

/// The values of one line, by key in lower case.
pub type Fields<'a> = BTreeMap<String, &'a str>;

/// The lines of `KEY=VALUE` words that have the key `name`, by its value.
pub fn records<'a>(text: &'a str, name: &str) -> BTreeMap<&'a str, Fields<'a>> {
    let record = |line: &'a str| {
        let pairs = line.split('#').next()?.split_whitespace();
        let pairs = pairs.filter_map(|word| word.split_once('='));
        let fields = Fields::from_iter(pairs.map(|(k, v)| (k.to_lowercase(), v.trim_matches('"'))));
        Some((*fields.get(name)?, fields))
    };
    text.lines().filter_map(record).collect()
}

/// The value of the last line that starts with `key`, in any case.
pub fn setting<'a>(conf: &'a str, key: &str) -> Option<&'a str> {
    conf.lines().rev().find_map(|line| {
        let (name, value) = line.split('#').next()?.split_once('=')?;
        (name.trim().eq_ignore_ascii_case(key)).then(|| value.trim().trim_matches('"'))
    })
}
