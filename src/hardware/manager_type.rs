//! What a type of manager provides.

use std::sync::Arc;

use anyhow::Result;

use super::admin::SetupMethod;
use super::console::ConsoleLink;
use super::driver::Driver;
use super::logins::LastGood;
use crate::inventory::{Credentials, Manager};

/// The behaviour of one `type` of manager. Only the driver is required.
pub trait ManagerType: Sync {
    /// Makes a driver for one manager. It reads the secrets, and sends nothing yet. `credentials`
    /// has the declared set first, and then any that it replaces.
    fn driver(
        &self,
        manager: &Manager,
        credentials: &[&Credentials],
        last_good: LastGood,
    ) -> Result<Arc<dyn Driver>>;

    /// How its serial consoles are reached, if it has any.
    fn console(&self, _manager: &Manager) -> Option<ConsoleLink> {
        None
    }

    /// How `manager setup` works on it, if it does.
    fn setup(&self) -> Option<&dyn SetupMethod> {
        None
    }
}
