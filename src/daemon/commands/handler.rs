//! What answers an admin request.

use anyhow::Result;

use crate::api::Call;

/// The part of the daemon that answers the request `C`.
pub trait Handler<C: Call>: Sync {
    fn handle(&self, call: C) -> impl Future<Output = Result<C::Reply>> + Send;
}
