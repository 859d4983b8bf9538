//! What it takes to bring a scheduler back, kept on disk while its files are changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::file;

/// Files by name, in the folder of the main one. `None` is a file that should not exist.
pub type Texts = BTreeMap<String, Option<String>>;

/// The way back from a change, stored as `NAME.undo` beside the main file. `ByHand` is what an
/// admin has set in the running server, if a load would lose that.
#[derive(Default, Serialize, Deserialize)]
pub struct Undo<ByHand> {
    #[serde(skip)]
    main: PathBuf,
    /// The main file that the scheduler last ran with.
    pub good: Option<String>,
    /// The files that went with it.
    beside: Texts,
    /// The admin's settings, until they are known to be in force again.
    pub by_hand: Option<ByHand>,
}

impl<ByHand: Default + Serialize + DeserializeOwned> Undo<ByHand> {
    /// Reads that of a change that was begun and not ended, or else makes an empty one.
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

    /// Whether a change was begun and not ended.
    pub fn is_open(&self) -> bool {
        self.path().exists()
    }

    /// Whether the server answered when the change began.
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

    /// Writes the good files again, and returns the main one's text, if there is one.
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

/// Writes the files `beside` the main one. Of those that should not exist, it removes only ours.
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
