pub mod agents;
pub mod dhcp;
pub mod dns;
pub mod http;
pub mod isolation;
pub mod ldap;
pub mod memory;
pub mod room;
pub mod scale;
pub mod soak;
pub mod storm;
pub mod tftp;

use anyhow::Result;

use crate::daemon::Daemon;
use crate::lab::{Fleet, Lab};

/// The site of the jobs that measure one service.
fn usual_site<'a>(lab: &'a Lab) -> Result<Daemon<'a>> {
    Daemon::prepare(lab, usual_fleet(lab), 1 << 20)
}

fn usual_fleet(lab: &Lab) -> Fleet {
    Fleet::relayed(lab.options.shrunk(10_000))
}
