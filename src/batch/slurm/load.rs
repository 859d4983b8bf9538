//! Putting Slurm's files in service: checked first, and taken back if the controller does not return.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::Slurm;
use super::beside::{GRES, SCRIPT};
use super::by_hand::{Reset, Undo};
use super::hardware::NodeFiles;
use super::records::setting;
use super::refusal::RUNS_AGAIN;
use super::restart::Reconfigure;
use crate::batch::command::{self, COMMAND_LIMIT, RELOAD_LIMIT, require_writable};
use crate::batch::file;
use crate::batch::undo::{Texts, put};

/// The most files of a configuration that are read: more than any site has, and an end to a circle.
const MOST_INCLUDES: usize = 100;

impl Slurm {
    /// Makes the controller run with `text` and the files `beside` it, and tells whether it had to
    /// load anything.
    pub async fn install_config(&self, text: &str, beside: &Texts) -> Result<bool> {
        require_writable(&self.batch)?;
        let path = &self.batch.config;
        let mut undo = Undo::read(path)?;
        if undo.good.is_some() && self.refusal(text)?.is_some() {
            // The good files were slow to bring the controller back, or have yet to.
            let restart = file::read_text(path)? != undo.good || self.ping().await.is_err();
            self.take_back(&mut undo, restart).await?;
            undo = Undo::read(path)?;
        }
        if !undo.is_open() {
            if self.drift(text)?.is_none() {
                return put(path, beside).map(|()| false);
            }
            self.refuse_foreign()?;
            // Each try would take the controller away again.
            if let Some(why) = self.refusal(text)? {
                let path = self.refusal_path();
                // The advice is first, since `status` cuts what Slurm said short.
                let path = path.display();
                bail!("it failed before (to try it unchanged, remove {path}): {why}");
            }
        }
        match self.write_and_activate(text, beside, &mut undo).await {
            Ok(()) => self.forget_refusal().map(|()| true),
            Err(error) if undo.is_open() => match self.recover(text, &mut undo, &error).await {
                Ok(true) => Err(error.context(RUNS_AGAIN)),
                Ok(false) => Err(error),
                Err(also) => Err(also.context(format!("{error:#}; and then"))),
            },
            Err(error) => Err(error),
        }
    }

    /// Why the controller is not running with `text`, if it is not.
    pub fn drift(&self, text: &str) -> Result<Option<String>> {
        let path = &self.batch.config;
        let loaded = file::read(&file::loaded_path(path))?;
        let problem = match file::read(path)? {
            None => "is missing",
            Some(now) if now != text.as_bytes() => match file::layout(&now) {
                Some(_) => "is out of date",
                None => "was written or edited by someone else",
            },
            now if now != loaded => "has not been loaded by the controller",
            _ => return Ok(None),
        };
        Ok(Some(format!("{} {problem}", path.display())))
    }

    /// Makes the partitions' nodes and limits those of the file again, and removes any others.
    pub(super) async fn reset_partitions(&self) -> Result<()> {
        let mut undo = Undo::read(&self.batch.config)?;
        ensure!(!undo.is_open(), "a change of slurm.conf is unfinished");
        let text = file::read_text(&self.batch.config)?.unwrap_or_default();
        undo.by_hand = Some(self.note_by_hand(&text, Reset::Compared).await?);
        undo.save()?;
        self.fence(&undo).await?;
        self.activate(&text, false, &undo).await?;
        self.restore_by_hand(&mut undo).await?;
        undo.close()
    }

    async fn write_and_activate(&self, text: &str, beside: &Texts, undo: &mut Undo) -> Result<()> {
        let path = &self.batch.config;
        self.ensure_include()?;
        let is_up = self.ping().await.is_ok();
        if is_up {
            self.restore_by_hand(undo).await?;
        }
        self.try_config(text).await?;
        if !is_up {
            self.spare_unseen_jobs(text).await?;
        }
        let restart = undo.is_open() && !is_up || self.needs_reload(text, is_up).await?;
        if !is_up && !restart {
            // Someone may have stopped it, and this is no reason to start it.
            put(path, beside)?;
            file::replace(path, text)?;
            bail!("no controller answers");
        }
        self.require_slurmdbd(text).await?;
        undo.remember(beside)?;
        match is_up {
            true => self.prepare_controller(text, beside, undo).await?,
            false => undo.save()?,
        }
        if restart {
            // Until the reload has succeeded, we do not know what the controller has.
            file::record_loaded(path, "")?;
        } else {
            outdate_script(path, beside).await?;
        }
        // First, since the controller does not start without those that its configuration names.
        put(path, beside)?;
        file::replace(path, text)?;
        let before = match restart {
            true => None,
            false => self.other_file().await?,
        };
        self.activate(text, restart, undo).await?;
        if before.is_some() && self.other_file().await? == before {
            // It read a copy on another host again, and `reload` is what renews that.
            file::record_loaded(path, "")?;
            self.activate(text, true, undo).await?;
        }
        self.restore_by_hand(undo).await?;
        undo.close()
    }

    /// Whether `text` takes the site's `reload`, and not only a reconfigure.
    async fn needs_reload(&self, text: &str, is_up: bool) -> Result<bool> {
        let (batch, path) = (&self.batch, &self.batch.config);
        // It may be what copies the file to a controller on another host.
        let has_own_reload = batch.reload != batch.kind.facts().reload;
        if command::is_remote(&batch.prefix) || !batch.backups.is_empty() && has_own_reload {
            return Ok(true);
        }
        // Someone may have restarted the controller with the file that is on disk.
        let Some(olds) = file::last_good(path)?.zip(file::read_text(path)?) else {
            return Ok(true);
        };
        let suffices =
            |how: Reconfigure| how.suffices(&olds.0, text) && how.suffices(&olds.1, text);
        if suffices(Reconfigure::InPlace) {
            return Ok(false);
        }
        if !is_up || !suffices(Reconfigure::Anew) {
            return Ok(true);
        }
        let shown = self.run(&["scontrol", "show", "config"]).await?;
        let version = setting(&shown, "SLURM_VERSION").unwrap_or_default();
        Ok(Reconfigure::of(version) == Reconfigure::InPlace)
    }

    /// Opens `undo` with what the running controller would forget. Fails if the load would end jobs,
    /// and otherwise lets none start that it would end.
    async fn prepare_controller(&self, text: &str, beside: &Texts, undo: &mut Undo) -> Result<()> {
        let old = undo.good.clone().or(file::read_text(&self.batch.config)?);
        let old = old.unwrap_or_default();
        self.spare_hand_made(&old, text).await?;
        let changed = self.in_service(text, true).await?.changed_by(&NodeFiles {
            conf: text.to_owned(),
            gres: beside.get(GRES).cloned().flatten(),
        });
        let setting = self.new_for_every_job(text)?;
        let spare_jobs = async || match setting {
            Some(key) => self.require_no_job(key).await,
            None => self.require_idle(&changed).await,
        };
        spare_jobs().await?;
        let mut by_hand = self.note_by_hand(&old, Reset::Nothing).await?;
        by_hand.harms_new_jobs = self.begin_change(&changed).await? || setting.is_some();
        undo.by_hand = Some(by_hand);
        undo.save()?;
        self.fence(undo).await?;
        spare_jobs().await
    }

    /// Brings the controller back after `error` in loading `text`, and tells whether that took the
    /// old files.
    async fn recover(&self, text: &str, undo: &mut Undo, error: &anyhow::Error) -> Result<bool> {
        let path = &self.batch.config;
        if self.ping().await.is_ok() {
            let loaded = file::read_text(&file::loaded_path(path))?;
            let is_written = file::read_text(path)?.is_some_and(|now| now == text);
            let is_untaken = loaded == undo.good && loaded.as_ref().is_some_and(|it| it != text);
            if is_written && is_untaken {
                return self.take_back_reconfigure(text, undo, error).await;
            }
            self.restore_by_hand(undo).await?;
            match loaded.is_some_and(|text| !text.is_empty()) {
                true => undo.close()?,
                // Whoever restarts it next must not be the first to try the new files.
                false => drop(undo.put_back()?),
            }
            return Ok(false);
        }
        if undo.good.as_ref().is_none_or(|good| good == text) {
            return Ok(false);
        }
        let was_tried = file::read_text(path)?.is_some_and(|now| now == text);
        let was_up = undo.was_up();
        let taken_back = self.take_back(undo, true).await;
        // A controller that was away before, and still is, tells nothing about the new files.
        if was_tried && (was_up || taken_back.is_ok()) {
            self.note_refusal(text, error)?;
        }
        taken_back.map(|()| true)
    }

    /// Returns to the good files after a reconfigure failed with `error`. It may have taken a part.
    async fn take_back_reconfigure(
        &self,
        text: &str,
        undo: &mut Undo,
        error: &anyhow::Error,
    ) -> Result<bool> {
        undo.put_back()?;
        let takes_good = self.run(&["scontrol", "reconfigure"]).await.is_ok();
        (self.await_controller("scontrol reconfigure", RELOAD_LIMIT)).await?;
        if takes_good && !is_timeout(error) {
            self.note_refusal(text, error)?;
        }
        self.restore_by_hand(undo).await?;
        undo.close().map(|()| true)
    }

    async fn take_back(&self, undo: &mut Undo, restart: bool) -> Result<()> {
        file::record_loaded(&self.batch.config, "")?;
        let good = undo.put_back()?.unwrap_or_default();
        let activated = self.activate(&good, restart, undo).await;
        activated.context("the last good files did not bring the controller back")?;
        self.restore_by_hand(undo).await?;
        undo.close()
    }

    /// Makes the controller read `text`, which is on disk already.
    async fn activate(&self, text: &str, restart: bool, undo: &Undo) -> Result<()> {
        let (path, reload) = (&self.batch.config, &self.batch.reload);
        // One with many jobs is slow to read its state, and must not be taken for dead.
        let limit = match undo.was_up() {
            true => RELOAD_LIMIT,
            false => COMMAND_LIMIT,
        };
        if restart {
            command::reload(reload, &[("SLURM_CONF", &self.slurm_conf)]).await?;
            self.await_controller(reload, limit).await?;
            file::record_loaded(path, &file::layout_only(text))?;
        }
        // This also sends the new file to every slurmd, which a restart does not.
        let told = self.run(&["scontrol", "reconfigure"]).await;
        // The request may time out while the controller is still at it.
        self.await_controller("scontrol reconfigure", limit).await?;
        match told {
            Err(error) if is_timeout(&error) => {
                let taken = command::until_it_works(limit, || self.require_same_file()).await;
                taken.map_err(|_| error)?
            }
            told => drop(told?),
        }
        file::record_loaded(path, text)
    }

    /// Fails unless the controller runs with the slurm.conf that its commands read.
    async fn require_same_file(&self) -> Result<()> {
        let shown = self.run(&["scontrol", "show", "config"]).await?;
        ensure!(setting(&shown, "HASH_VAL") == Some("Match"));
        Ok(())
    }

    /// The line with both hashes, if the controller's slurm.conf is not the one that its commands read.
    async fn other_file(&self) -> Result<Option<String>> {
        let shown = self.run(&["scontrol", "show", "config"]).await?;
        let line = shown.lines().find(|line| line.starts_with("HASH_VAL"));
        Ok(line
            .filter(|line| line.contains("Different"))
            .map(String::from))
    }

    async fn await_controller(&self, after: &str, limit: Duration) -> Result<()> {
        let answer = command::until_it_works(limit, || self.ping()).await;
        answer.with_context(|| format!("no controller answers after `{after}`"))
    }

    pub(super) async fn ping(&self) -> Result<()> {
        let answer = self.run(&["scontrol", "ping"]).await?;
        // The first is the primary. A backup would hide that it is gone.
        let first = answer.lines().find(|line| line.starts_with("Slurmctld"));
        let is_up = first.is_some_and(|line| line.contains(" is UP"));
        ensure!(is_up, "see slurmctld's log");
        Ok(())
    }

    fn refuse_foreign(&self) -> Result<()> {
        let path = &self.batch.config;
        let foreign = |old: Vec<u8>| !old.trim_ascii().is_empty() && file::layout(&old).is_none();
        ensure!(
            file::loaded_path(path).exists() || !file::read(path)?.is_some_and(foreign),
            "replacing it could end jobs on nodes that we do not know; move it aside, or use `manage: nodes`"
        );
        Ok(())
    }

    /// All that the controller would read with `text` as our file. `None` if a part cannot be read.
    pub(super) async fn whole_conf(&self, text: &str) -> Option<String> {
        let (mut whole, mut paths) = (String::new(), vec![self.slurm_conf.clone()]);
        for _ in 0..MOST_INCLUDES {
            let Some(path) = paths.pop() else {
                return Some(whole);
            };
            let part = match path == self.batch.config {
                true => text.to_owned(),
                false => self
                    .run_unprivileged(&["cat", "--", path.to_str()?], "")
                    .await
                    .ok()?,
            };
            let folder = path.parent().unwrap_or(Path::new("/"));
            for line in part.lines() {
                let mut words = line.split_whitespace();
                if words
                    .next()
                    .is_some_and(|it| it.eq_ignore_ascii_case("include"))
                {
                    paths.push(folder.join(words.next()?));
                }
            }
            whole.extend([&part, "\n"]);
        }
        None
    }
}

/// Whether a command failed for want of an answer, which tells nothing of our files.
fn is_timeout(error: &anyhow::Error) -> bool {
    let said = format!("{error:#}");
    let signs = ["timed out", "did not finish", "Unable to contact"];
    signs.iter().any(|sign| said.contains(sign))
}

/// Waits a second before a new job_submit.lua is written. Slurm reads it again only if its time,
/// in whole seconds, is later than the last one's.
async fn outdate_script(main: &Path, beside: &Texts) -> Result<()> {
    if let Some(Some(new)) = beside.get(SCRIPT)
        && file::read_text(&main.with_file_name(SCRIPT))?.is_some_and(|old| old != *new)
    {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}
