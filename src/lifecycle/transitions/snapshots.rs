//! A node stays on the snapshots that it was installed from, until an admin moves it.

use crate::lifecycle::{Record, Snapshots};

impl Record {
    /// Whether its arming's snapshots count. An armed node still runs its old system until it
    /// boots.
    fn follows_arming(&self) -> bool {
        self.arming.is_some() && (self.window.is_some() || self.installed.is_none())
    }

    /// The snapshots that are recorded for the system that it runs or is being given.
    pub fn snapshots(&self) -> Option<&Snapshots> {
        match self.follows_arming() {
            true => self.arming.as_ref().map(|arming| &arming.snapshots),
            false => self.installed.as_ref().map(|system| &system.snapshots),
        }
    }

    /// The build that it runs or is starting.
    pub fn image_in_use(&self) -> Option<&str> {
        let booting = self.window.as_ref().map(|window| &*window.image);
        booting.or(self.installed.as_ref().and_then(|system| system.source()))
    }

    /// The snapshots to keep for it: its old system's, its next one's, and those that a rollback
    /// would return it to.
    pub fn snapshots_in_use(&self) -> impl Iterator<Item = (&String, &String)> {
        let armed = self.arming.iter().flat_map(|arming| &arming.snapshots);
        let before = self.version_before().into_iter();
        (armed.chain(self.installed.iter().flat_map(|system| &system.snapshots)))
            .chain(before.flat_map(|version| &version.snapshots))
    }

    /// Records the snapshot of a repo that it has used, if we installed it and it is on none of
    /// that repo yet.
    pub fn stay_on(&mut self, repo: &str, snapshot: &str) {
        let snapshots = match self.follows_arming() {
            true => self.arming.as_mut().map(|arming| &mut arming.snapshots),
            false => self.installed.as_mut().map(|system| &mut system.snapshots),
        };
        if let Some(snapshots) = snapshots {
            snapshots
                .entry(repo.to_owned())
                .or_insert_with(|| snapshot.to_owned());
        }
    }

    /// Moves its installed system to these snapshots. Other repos stay as they are.
    pub fn move_to(&mut self, snapshots: Snapshots) -> Result<(), &'static str> {
        if self.arming.is_some() {
            return Err("it is armed for an install; wait for that, or run `install --cancel`");
        }
        let system = self.installed.as_mut();
        let system = system.ok_or(
            "we did not install it, so it follows its system's pin or the current snapshot",
        )?;
        system.snapshots.extend(snapshots);
        Ok(())
    }
}
