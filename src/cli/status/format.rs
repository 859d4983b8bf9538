//! The ways to print a status.

use anyhow::Result;

use super::{board, layout};
use crate::api::Status;

/// A summary by state and cause, the board of `--watch`, a table of nodes, or JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Summary,
    Board,
    Table,
    Json,
}

impl Format {
    pub fn text(self, status: &Status) -> Result<String> {
        let size = console::Term::stdout().size_checked();
        let (height, width) = size
            .map(|(rows, columns)| (rows.into(), columns.into()))
            .unzip();
        Ok(match self {
            Self::Summary => layout::summary(status, width.unwrap_or(layout::ANY_WIDTH)),
            Self::Board => board::board(status, width.unwrap_or(80), height),
            Self::Table => layout::table(status),
            Self::Json => serde_json::to_string(status)? + "\n",
        })
    }
}
