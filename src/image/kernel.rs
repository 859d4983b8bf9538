//! What a recipe asks of a tree's kernel. Call these inside the tree.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::tree::walk;

/// What dnf on a node leaves alone. `kernel-headers` serves any kernel, and compilers need it.
const HELD_RPMS: &str = "kernel,kernel-core,kernel-modules*,kernel-devel*,kernel-uki*";

/// Fails unless the kernel `version` has each module, built in or as a file.
pub fn require_modules(version: &str, wanted: &[String]) -> Result<()> {
    if wanted.is_empty() {
        return Ok(());
    }
    let name = |path: &Path| {
        let (name, _) = path.file_name()?.to_str()?.split_once(".ko")?;
        Some(name.replace('-', "_"))
    };
    let folder = Path::new("/lib/modules").join(version);
    let built_in = fs::read_to_string(folder.join("modules.builtin")).unwrap_or_default();
    let mut found = HashSet::<_>::from_iter(built_in.lines().filter_map(|it| name(it.as_ref())));
    walk(&folder, |path, _| {
        found.extend(name(path).filter(|_| path.is_file()));
        Ok(())
    })?;
    let missing = wanted.iter().map(String::as_str);
    let missing = Vec::from_iter(missing.filter(|it| !found.contains(&it.replace('-', "_"))));
    ensure!(
        missing.is_empty(),
        "its kernel {version} lacks {} of `needs_modules`. A driver that is compiled needs the \
         kernel's headers in `packages`, and perhaps `run: dkms autoinstall -k \"$KERNEL\"`",
        missing.join(", ")
    );
    Ok(())
}

/// Keeps dnf on the nodes from bringing another kernel.
pub fn hold_rpms() -> Result<()> {
    fs::create_dir_all("/etc/dnf")?;
    let settings = fs::read_to_string("/etc/dnf/dnf.conf").unwrap_or_default();
    Ok(fs::write("/etc/dnf/dnf.conf", excluding(&settings))?)
}

fn excluding(settings: &str) -> String {
    let mut lines = Vec::from_iter(settings.lines().map(String::from));
    let main = lines.iter().position(|line| line.trim() == "[main]");
    let main = main.unwrap_or_else(|| {
        lines.insert(0, "[main]".into());
        0
    });
    let is_it = |line: &&mut String| {
        let key = line.split('=').next().unwrap_or_default();
        ["exclude", "excludepkgs"].contains(&key.trim())
    };
    let section = lines[main + 1..].iter_mut();
    match section
        .take_while(|line| !line.starts_with('['))
        .find(is_it)
    {
        Some(line) if line.contains(HELD_RPMS) => {}
        Some(line) => *line += &format!(" {HELD_RPMS}"),
        None => lines.insert(main + 1, format!("excludepkgs={HELD_RPMS}")),
    }
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hold_joins_the_trees_own_exclusions_once() {
        let held = excluding("[main]\nexclude=podman\n[site]\nexclude=x\n");
        assert_eq!(
            held,
            format!("[main]\nexclude=podman {HELD_RPMS}\n[site]\nexclude=x\n")
        );
        assert_eq!(excluding(&held), held);
        assert_eq!(excluding(""), format!("[main]\nexcludepkgs={HELD_RPMS}\n"));
    }
}
