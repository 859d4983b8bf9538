//! Slurm's lists of hosts. They keep their order, since Slurm pairs names and addresses by it.

use anyhow::Result;

use crate::nodeset::{expand_term, terms};

/// `names` with each run as a range. Slurm takes a range only at the end of a name.
pub fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut runs: Vec<(&str, &str)> = Vec::new();
    for name in names {
        match runs.last_mut() {
            Some((_, last)) if follows(last, name) => *last = name,
            _ => runs.push((name, name)),
        }
    }
    Vec::from_iter(runs.into_iter().map(|(first, last)| range(first, last))).join(",")
}

pub fn expand(list: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (_, term) in terms(list) {
        names.extend(expand_term(term)?);
    }
    Ok(names)
}

/// Whether `name` is `last` with the next number at its end.
pub fn follows(last: &str, name: &str) -> bool {
    let (stem, digits) = split_number(last);
    let next = digits.parse::<u32>().ok().and_then(|it| it.checked_add(1));
    next.is_some_and(|next| name == format!("{stem}{next:0width$}", width = digits.len()))
}

/// The run of names from `first` to `last`.
pub fn range(first: &str, last: &str) -> String {
    match (split_number(first), split_number(last)) {
        _ if first == last => first.to_owned(),
        ((stem, from), (_, to)) => format!("{stem}[{from}-{to}]"),
    }
}

fn split_number(text: &str) -> (&str, &str) {
    text.split_at(text.trim_end_matches(|c: char| c.is_ascii_digit()).len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_keeps_its_order_and_has_ranges_only_at_the_ends_of_names() {
        let names = ["n9", "n10", "n3", "r1n01", "r1n02", "r2n01", "1a", "2a"];
        assert_eq!(fold(names), "n[9-10],n3,r1n[01-02],r2n01,1a,2a");
        assert_eq!(expand(&fold(names)).unwrap(), names);
    }
}
