//! The record of admin actions: lines of JSON that the daemon and the CLI both append to. It is
//! not in the database, which only the daemon's user may open. Every call blocks.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use nix::unistd::{Uid, User, geteuid};
use serde::{Deserialize, Serialize};

use super::Owner;
use crate::text::printable;

const FILE: &str = "history.jsonl";
const OLDER_FILE: &str = "history.1.jsonl";
/// The size at which the file takes the older one's place.
const FILE_LIMIT: u64 = 8 << 20;
const TEXT_LIMIT: usize = 600;

/// One thing that an admin did. This is a stored format, and what `history --json` prints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// What ties its two lines together: an action is written when it begins, and again when it
    /// ends.
    pub id: String,
    pub time: Timestamp,
    #[serde(flatten)]
    pub who: Who,
    pub action: String,
    /// The names that it was aimed at, folded.
    pub nodes: Option<String>,
    pub result: ActionResult,
    pub detail: Option<String>,
}

/// How an action ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ActionResult {
    Done,
    /// It failed for all of its nodes, or for some.
    Failed,
    /// It is still running, or its process was ended.
    Unfinished,
}

/// Who took an action. All is `None` for a signal, whose sender we are not told.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Who {
    pub uid: Option<u32>,
    pub user: Option<String>,
    /// Who logged in, if that is someone else: the person behind sudo or su.
    pub login: Option<String>,
}

impl Who {
    pub fn this_process() -> Self {
        Self::of(geteuid().as_raw(), Some(std::process::id() as i32))
    }

    pub fn of(uid: u32, pid: Option<i32>) -> Self {
        let about = |file| fs::read(format!("/proc/{}/{file}", pid?)).ok();
        let logged_in = about("loginuid")
            .and_then(|text| String::from_utf8(text).ok()?.trim().parse().ok())
            .filter(|&login: &u32| login != u32::MAX && login != uid);
        // Anyone can set the variable, so it counts only from those who could edit the record.
        let by_sudo = || {
            let environment =
                about("environ").filter(|_| [0, geteuid().as_raw()].contains(&uid))?;
            let mut variables = environment.split(|&byte| byte == 0);
            let name = variables.find_map(|one| one.strip_prefix(b"SUDO_USER="))?;
            Some(printable(&String::from_utf8_lossy(name), 64))
        };
        let user = user_name(uid);
        let login = logged_in.map(user_name).or_else(by_sudo);
        Self {
            uid: Some(uid),
            login: login.filter(|login| *login != user && !login.is_empty()),
            user: Some(user),
        }
    }
}

impl std::fmt::Display for Who {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.login, &self.user) {
            (Some(login), Some(user)) => write!(f, "{login} as {user}"),
            (None, Some(user)) => f.write_str(user),
            (_, None) => f.write_str("(a signal)"),
        }
    }
}

fn user_name(uid: u32) -> String {
    let user = User::from_uid(Uid::from_raw(uid)).ok().flatten();
    user.map_or_else(|| uid.to_string(), |user| user.name)
}

impl Action {
    pub fn begin(who: Who, action: &str, nodes: Option<String>) -> Self {
        let time = Timestamp::now();
        Self {
            id: format!(
                "{:016x}",
                getrandom::u64().unwrap_or(time.as_nanosecond() as u64)
            ),
            time,
            who,
            action: printable(action, TEXT_LIMIT),
            nodes,
            result: ActionResult::Unfinished,
            detail: None,
        }
    }

    /// Sets its result. Only a failure's first line is kept: the rest may quote the inventory.
    pub fn end(&mut self, failure: Option<&str>) {
        let first_line = |text: &str| printable(text.lines().next().unwrap_or(text), TEXT_LIMIT);
        self.detail = failure.filter(|text| !text.is_empty()).map(first_line);
        self.result = failure.map_or(ActionResult::Done, |_| ActionResult::Failed);
    }
}

/// The history's files in a state folder.
pub struct History(PathBuf);

impl History {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.to_owned())
    }

    pub fn write(&self, action: &Action) -> Result<()> {
        let written = self.append(serde_json::to_string(action)? + "\n");
        written.with_context(|| format!("cannot write {}", self.0.join(FILE).display()))
    }

    fn append(&self, mut line: String) -> io::Result<()> {
        let _owner = Owner::of(&self.0).act();
        let mut file = self.open_locked()?;
        let mut last = [b'\n'];
        if let Some(end) = file.metadata()?.len().checked_sub(1) {
            file.read_exact_at(&mut last, end)?;
        }
        // A crash or a full disk may have left half a line.
        if last != [b'\n'] {
            line.insert(0, '\n');
        }
        file.write_all(line.as_bytes())?;
        file.sync_data()
    }

    fn open_locked(&self) -> io::Result<File> {
        let (path, folder) = (self.0.join(FILE), fs::metadata(&self.0)?);
        let mut options = File::options();
        options.read(true).append(true).create(true).mode(0o640);
        options.custom_flags(libc::O_NOFOLLOW);
        loop {
            let file = options.open(&path)?;
            file.lock()?;
            let opened = file.metadata()?;
            if !fs::metadata(&path).is_ok_and(|named| named.ino() == opened.ino()) {
                continue; // Another writer has just moved it aside.
            }
            if opened.len() == 0 {
                // The folder's group are admins, and may read it.
                let _ = fchown(&file, None, Some(folder.gid()));
            }
            if opened.len() < FILE_LIMIT {
                return Ok(file);
            }
            fs::rename(&path, self.0.join(OLDER_FILE))?;
        }
    }

    /// The paths of both files, the newer first.
    pub fn files(&self) -> [PathBuf; 2] {
        [FILE, OLDER_FILE].map(|name| self.0.join(name))
    }

    /// All actions, oldest first, and the number of lines that are damaged.
    pub fn read(&self) -> Result<(Vec<Action>, usize)> {
        let (mut actions, mut seen, mut damaged) = (Vec::new(), HashSet::new(), 0);
        for path in self.files() {
            let text = match fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                read => read.with_context(|| format!("cannot read {}", path.display()))?,
            };
            let lines = text.rsplit(|&byte| byte == b'\n');
            for line in lines.filter(|line| !line.is_empty()) {
                match serde_json::from_slice::<Action>(line) {
                    Ok(action) if seen.insert(action.id.clone()) => actions.push(action),
                    Ok(_) => {}
                    Err(_) => damaged += 1,
                }
            }
        }
        actions.sort_by_key(|action| action.time);
        Ok((actions, damaged))
    }
}
