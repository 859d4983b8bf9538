//! One file on a node, and what a change to it needs.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::inventory::Contents;

/// A file's text, mode and owner.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub kind: Kind,
    pub text: String,
    /// The contents of a [`Kind::Copy`].
    pub bytes: Option<Arc<[u8]>>,
    /// Its mode in octal, with no leading zero.
    pub mode: String,
    pub user: String,
    pub group: String,
    /// What is done when it first appears.
    pub if_new: Vec<Action>,
    /// What is done when it changes or is removed.
    pub if_changed: Vec<Action>,
    /// It is left out unless the node finds all of these words among its `TRAITS`.
    pub only_with: Vec<&'static str>,
}

/// How a file's text is put on the node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Whole,
    /// Whole, from any bytes.
    Base64,
    /// Whole, with `@BOOT_MAC@` and `@BOOT_PORT@` filled in by the node, in the path too.
    Port,
    /// Marked lines at the start of a file that others write too.
    Head,
    /// The same at its end.
    Tail,
    /// A symbolic link to the text.
    Link,
    /// Whole, from bytes that all nodes share. The text is their SHA-256.
    Copy,
    /// A folder, which is made if the node has none there.
    Folder,
}

/// What a node does after a file has changed. `templates/node/config/actions.sh` has a function for
/// each.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Units,
    Accounts,
    Modules,
    Sysctls,
    Loader,
    /// Brings up this interface.
    Link(String),
    Restart(String),
    /// Nothing is done, and `status` asks for a reboot because of this word.
    Reboot(String),
}

impl File {
    pub fn new(text: impl Into<String>) -> Self {
        Self::of_kind(Kind::Whole, text)
    }

    pub fn of_kind(kind: Kind, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
            bytes: None,
            mode: "644".into(),
            user: "0".into(),
            group: "0".into(),
            if_new: Vec::new(),
            if_changed: Vec::new(),
            only_with: Vec::new(),
        }
    }

    pub fn copy(contents: &Contents) -> Self {
        Self {
            bytes: Some(contents.bytes.clone()),
            ..Self::of_kind(Kind::Copy, &contents.sha256)
        }
    }

    /// The bytes that it counts for, against a node's limit.
    pub fn size(&self) -> usize {
        (self.bytes.as_ref()).map_or(self.text.len(), |bytes| bytes.len())
    }

    /// A copy in one line, in place of its contents.
    pub fn summary(&self) -> String {
        format!("{} bytes with the SHA-256 {}\n", self.size(), self.text)
    }

    pub fn mode(mut self, mode: &str) -> Self {
        self.mode = mode.into();
        self
    }

    pub fn owner(mut self, user: &str, group: &str) -> Self {
        let by_number = |name| if name == "root" { "0" } else { name };
        (self.user, self.group) = (by_number(user).into(), by_number(group).into());
        self
    }

    pub fn then(mut self, action: Action) -> Self {
        self.if_new.push(action.clone());
        self.if_changed.push(action);
        self
    }

    pub fn restarts(self, service: &str) -> Self {
        self.then(Action::Restart(service.into()))
    }

    /// The text as `provision render` prints it.
    pub fn shown(&self) -> String {
        match self.kind {
            Kind::Link => format!("a link to {}\n", self.text),
            Kind::Folder => "a folder\n".into(),
            Kind::Copy => (self.bytes.as_deref())
                .and_then(|bytes| str::from_utf8(bytes).ok())
                .filter(|text| !text.contains('\0'))
                .map_or_else(|| self.summary(), String::from),
            // What is not text stays encoded.
            Kind::Base64 => (BASE64_STANDARD.decode(&self.text).ok())
                .and_then(|bytes| String::from_utf8(bytes).ok())
                .unwrap_or_else(|| format!("{}\n", self.text)),
            _ => self.text.clone(),
        }
    }
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Whole => "whole",
            Self::Base64 => "base64",
            Self::Port => "port",
            Self::Head => "head",
            Self::Tail => "tail",
            Self::Link => "link",
            Self::Copy => "copy",
            Self::Folder => "folder",
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Units => f.write_str("units"),
            Self::Accounts => f.write_str("accounts"),
            Self::Modules => f.write_str("modules"),
            Self::Sysctls => f.write_str("sysctls"),
            Self::Loader => f.write_str("loader"),
            Self::Link(interface) => write!(f, "link:{interface}"),
            Self::Restart(service) => write!(f, "restart:{service}"),
            Self::Reboot(cause) => write!(f, "reboot:{cause}"),
        }
    }
}

/// Each item on a line of its own.
pub(super) fn lines<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let lines = items.into_iter().map(|item| item.to_string() + "\n");
    lines.collect()
}
