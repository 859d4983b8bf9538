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

/// The last value that `conf` gives the controller's setting `key`, in any case.
pub fn setting<'a>(conf: &'a str, key: &str) -> Option<&'a str> {
    conf.lines().rev().find_map(|line| {
        let (mut rest, mut found) = (line.split('#').next()?, None);
        while let Some((name, after)) = rest.split_once('=') {
            let is = |wanted: &str| name.trim().eq_ignore_ascii_case(wanted);
            // What follows is a node's or a partition's own.
            if is("nodename") || is("partitionname") {
                break;
            }
            let after = after.trim_start();
            let (value, next) = match after.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
                None => after.split_once(char::is_whitespace).unwrap_or((after, "")),
            };
            rest = next;
            found = is(key).then_some(value).or(found);
        }
        found
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_may_have_several_settings_and_a_partitions_are_none() {
        let conf = "A=1\na = \"x y\" B=2 # C=3\nPartitionName=p B=4";
        let values = ["A", "b", "C"].map(|key| setting(conf, key));
        assert_eq!(values, [Some("x y"), Some("2"), None]);
    }
}
