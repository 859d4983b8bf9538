//! `--help` of every command.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use crate::expected::assert_folder;
use crate::site::{program, stdout_of};
use crate::{offline, served};

/// By the words after `provision`.
static HELP: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
    let (mut pages, mut unread) = (BTreeMap::new(), vec![String::new()]);
    while let Some(command) = unread.pop() {
        let page = stdout_of(program(&format!("{command} --help")));
        unread.extend(subcommands(&page).map(|name| format!("{command} {name}")));
        pages.insert(command.trim().to_owned(), page);
    }
    pages
});

/// The words that are indented by two spaces, under whatever headings.
fn subcommands(page: &str) -> impl Iterator<Item = &str> {
    let has_some = |line: &str| line.starts_with("Usage:") && line.ends_with("<COMMAND>");
    let lines = page.lines().skip_while(move |line| !has_some(line));
    let words = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    words.filter(|word| word.starts_with(char::is_lowercase) && *word != "help")
}

#[test]
fn help_of_every_command() {
    let files = HELP.iter().map(|(command, page)| {
        let name = format!("provision {command}").trim().replace(' ', "-");
        (format!("{name}.txt"), page.clone())
    });
    assert_folder("help", &files.collect());
}

#[test]
fn every_command_with_json_has_a_golden_file() {
    let has_flag = |page: &str| page.lines().any(|line| line.trim().starts_with("--json"));
    let pages = HELP.iter().filter(|(_, page)| has_flag(page));
    let commands = BTreeSet::from_iter(pages.map(|(command, _)| command.as_str()));
    let served = served::JSON.iter().map(|(command, _)| *command);
    let pinned = BTreeSet::from_iter(served.chain(offline::JSON));
    assert_eq!(commands, pinned, "add the new command to a `JSON` list");
}
