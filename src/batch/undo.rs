//! What it takes to bring a scheduler back, kept on disk while its files are changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::file;
use super::slurm::ByHand;

/// Files by name, in the folder of the main one. `None` is a file that should not exist.
pub type Texts = BTreeMap<String, Option<String>>;

/// `NAME.undo`, beside the main file.
#[derive(Default, Serialize, Deserialize)]
pub struct Undo {
    #[serde(skip)]
    main: PathBuf,
    /// The main file that the scheduler last ran with.
    pub good: Option<String>,
    /// The files that went with it.
    beside: Texts,
    /// Until it is known to be in force again.
    pub by_hand: Option<ByHand>,
}

impl Undo {
    /// That of a change that was begun and not ended, or else an empty one.
    pub fn read(main: &Path) -> Result<Self> {
        let path = main.with_added_extension("undo");
        let stored = file::read(&path)?.map(|json| serde_json::from_slice(&json));
        let stored = stored.transpose();
        let stored = stored.with_context(|| format!("{} is damaged; remove it", path.display()))?;
        Ok(Self {
            main: main.to_owned(),
            ..stored.unwrap_or_default()
        })
    }

    fn path(&self) -> PathBuf {
        self.main.with_added_extension("undo")
    }

    pub fn is_open(&self) -> bool {
        self.path().exists()
    }

    /// Whether slurmctld answered when the change began.
    pub fn was_up(&self) -> bool {
        self.by_hand.is_some()
    }

    /// Notes the good files, unless a change that was not ended has already replaced them.
    pub fn remember(&mut self, beside: &Texts) -> Result<()> {
        if self.is_open() {
            return Ok(());
        }
        self.good = file::last_good(&self.main)?;
        for name in beside.keys() {
            // One that we cannot read is not ours.
            let text = file::read_text(&self.main.with_file_name(name));
            let text = text.unwrap_or_default().filter(|it| file::was_ours(it));
            self.beside.insert(name.clone(), text);
        }
        Ok(())
    }

    pub fn save(&self) -> Result<()> {
        file::write_private(&self.path(), &serde_json::to_vec(self)?)
    }

    /// Returns the main file's text, if there is a good one.
    pub fn put_back(&self) -> Result<Option<String>> {
        if let Some(good) = &self.good {
            put(&self.main, &self.beside)?;
            file::replace(&self.main, good)?;
        }
        Ok(self.good.clone())
    }

    pub fn close(&self) -> Result<()> {
        file::remove(&self.path())
    }
}

/// Of the files that should not exist, it removes only those that are ours.
pub fn put(main: &Path, beside: &Texts) -> Result<()> {
    for (name, text) in beside {
        let path = main.with_file_name(name);
        let is_ours = |text: Vec<u8>| file::layout(&text).is_some();
        match text {
            Some(text) => file::replace(&path, text)?,
            None if file::read(&path).is_ok_and(|text| text.is_some_and(is_ours)) => {
                file::remove(&path)?
            }
            None => {}
        }
    }
    Ok(())
}
