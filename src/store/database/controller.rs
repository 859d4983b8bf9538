//! The batch controller's last answer.

use std::path::Path;

use anyhow::Result;

use super::Database;
use crate::inventory::Controller;

impl Database {
    /// Reads it without the daemon.
    pub fn read_controller(state_dir: &Path) -> Result<Option<Controller>> {
        Self::peek(state_dir, Self::controller)
    }

    pub fn controller(&self) -> Result<Option<Controller>> {
        // Only the daemon adds the table to an older database.
        if !self.0.lock().table_exists(None, "learned")? {
            return Ok(None);
        }
        let mut rows = self.pairs("SELECT name, value FROM learned WHERE name = 'controller'")?;
        Ok(rows.next().map(|(_, controller)| controller))
    }

    pub fn set_controller(&self, controller: &Controller) -> Result<()> {
        let replace = "REPLACE INTO learned VALUES ('controller', ?)";
        let row = [serde_json::to_string(controller)?];
        self.0.lock().execute(replace, row)?;
        Ok(())
    }
}
