//! Compares what a test produced with its folder of golden files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use similar::TextDiff;

/// Each belongs to one test.
const FOLDERS: [&str; 6] = ["check", "formats", "help", "nodes", "render", "served"];

/// Texts by their path below a folder.
pub type Files = BTreeMap<String, String>;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden/expected")
}

fn is_updating() -> bool {
    std::env::var_os("UPDATE_GOLDEN").is_some_and(|value| value == "1")
}

/// Fails unless `folder` holds exactly these files.
pub fn assert_folder(folder: &str, produced: &Files) {
    assert!(FOLDERS.contains(&folder), "add {folder} to FOLDERS");
    let home = root().join(folder);
    if is_updating() {
        write(&home, produced);
    }
    let stored = read(&home);
    let mut faults = String::new();
    for name in BTreeSet::from_iter(stored.keys().chain(produced.keys())) {
        faults += &match (stored.get(name), produced.get(name)) {
            (Some(old), Some(new)) if old == new => continue,
            (Some(old), Some(new)) => (TextDiff::from_lines(old, new).unified_diff())
                .header(&format!("{folder}/{name}"), "produced")
                .to_string(),
            (Some(_), None) => format!("nothing produces {folder}/{name} any more\n"),
            (None, _) => format!("{folder}/{name} is missing\n"),
        };
    }
    assert!(
        faults.is_empty(),
        "{faults}\nIf this is meant, run: UPDATE_GOLDEN=1 cargo test --test golden"
    );
}

fn write(home: &Path, files: &Files) {
    if home.exists() {
        fs::remove_dir_all(home).unwrap();
    }
    for (name, text) in files {
        let path = home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

fn read(folder: &Path) -> Files {
    let mut files = Files::new();
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap();
        if path.is_dir() {
            let below = read(&path).into_iter();
            files.extend(below.map(|(rest, text)| (format!("{name}/{rest}"), text)));
        } else {
            files.insert(name.into(), fs::read_to_string(&path).unwrap());
        }
    }
    files
}

#[test]
fn every_folder_belongs_to_a_test() {
    for entry in fs::read_dir(root()).unwrap() {
        let name = entry.unwrap().file_name();
        let is_known = FOLDERS.iter().any(|folder| name == *folder);
        assert!(is_known, "nothing produces {name:?}; remove it");
    }
}
