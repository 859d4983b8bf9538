//! The line of `status` about images on their way.

use crate::api::Status;
use crate::cli::table::wrapped;
use crate::swarm::Transfer;
use crate::text::counted;

pub fn line(status: &Status, width: usize) -> String {
    let transfers = Vec::from_iter(status.nodes.iter().filter_map(|node| node.transfer));
    if transfers.is_empty() {
        return String::new();
    }
    let nodes = counted(transfers.len(), "booting node");
    let all: Transfer = transfers.into_iter().sum();
    wrapped("images: ", &format!("{nodes} with {all}"), width)
}
