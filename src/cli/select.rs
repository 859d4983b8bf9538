//! NODES, for commands that run without the daemon.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;

use super::Paths;
use crate::inventory::{Cluster, Node};
use crate::lifecycle::Record;
use crate::store::Database;

/// Only `@state:` reads the store, which only its owner can.
pub fn select_without_daemon<'a>(
    cluster: &'a Cluster,
    paths: &Paths,
    nodes: &str,
) -> Result<Vec<&'a Node>> {
    let records = match nodes.to_lowercase().contains("@state:") {
        true => Database::read_records(&paths.state)?,
        false => HashMap::new(),
    };
    let (blank, now) = (Record::default(), Timestamp::now());
    cluster.select(nodes, &|node| {
        let record = records.get(&node.name).unwrap_or(&blank);
        Some(record.state(node, now).0.name())
    })
}
