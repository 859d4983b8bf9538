//! A tree's own users and groups. Call these inside it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

#[derive(Clone, Copy)]
pub enum Account {
    User,
    Group,
}

impl Account {
    /// The id that a name or a number stands for.
    pub fn id(self, name: &str) -> Result<u32> {
        self.id_below(Path::new("/"), name)
    }

    /// The same for a system whose top is `root`.
    pub fn id_below(self, root: &Path, name: &str) -> Result<u32> {
        if let Some(id) = name.parse().ok().or((name == "root").then_some(0)) {
            return Ok(id);
        }
        let (file, what) = match self {
            Self::User => ("etc/passwd", "user"),
            Self::Group => ("etc/group", "group"),
        };
        let accounts = Some(root.join(file)).filter(|file| file.is_file());
        let accounts = accounts
            .and_then(|file| fs::read(file).ok())
            .unwrap_or_default();
        let id = String::from_utf8_lossy(&accounts).lines().find_map(|line| {
            let mut fields = line.split(':');
            (fields.next()? == name).then(|| fields.nth(1)?.parse().ok())?
        });
        id.with_context(|| format!("the image has no {what} {name:?}, so it needs its number"))
    }
}
