//! `manager setup`: planning it, and running it on one manager.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::handler::Handler;
use crate::api::{Outcome, call};
use crate::daemon::state::{Fleet, Selector};
use crate::daemon::tasks::modules_host_keys;
use crate::hardware::{Hardware, Setup, SetupProgress};
use crate::inventory::Manager;
use crate::text::counted;

/// Gives managers their declared login and address.
pub struct ManagerSetup {
    pub state_dir: PathBuf,
    pub fleet: Arc<Fleet>,
    pub selector: Arc<Selector>,
    pub hardware: Arc<Hardware>,
}

impl Handler<call::PlanSetup> for ManagerSetup {
    async fn handle(&self, call: call::PlanSetup) -> Result<Outcome<(String, String)>> {
        let call::PlanSetup { nodes, from } = call;
        let (view, host_keys) = (self.fleet.view(), modules_host_keys(&self.state_dir));
        let cluster = &*view.cluster;
        let selected = self.selector.select_some(&view, &nodes)?.into_iter();
        let places = BTreeSet::from_iter(
            selected
                .filter_map(|node| cluster.manager_of(node))
                .map(Manager::endpoint),
        );
        ensure!(!places.is_empty(), "no node of `{nodes}` has a `manager`");
        ensure!(
            from.is_none() || places.len() == 1,
            "`{nodes}` has {}, and --from is the address of one",
            counted(places.len(), "manager")
        );
        let mut plan = Outcome::default();
        for (name, manager) in cluster
            .managers()
            .filter(|(_, one)| places.contains(&one.endpoint()))
        {
            match Setup::new(cluster, manager, from, &host_keys) {
                Ok(setup) => plan.done.push((name, setup.describe())),
                Err(error) => plan.refused.push((name, format!("{error:#}"))),
            }
        }
        Ok(plan)
    }
}

impl Handler<call::SetUp> for ManagerSetup {
    async fn handle(&self, call: call::SetUp) -> Result<Outcome<String>> {
        let call::SetUp {
            manager: name,
            from,
        } = call;
        let _one_at_a_time = self.hardware.setting_up.lock().await;
        let (view, host_keys) = (self.fleet.view(), modules_host_keys(&self.state_dir));
        let found = view.cluster.managers().find(|(one, _)| *one == name);
        let (_, manager) = found.with_context(|| format!("{name} has left the inventory"))?;
        let mut progress = SetupProgress::default();
        let setup = Setup::new(&view.cluster, manager, from, &host_keys)?;
        let result = setup.run(&mut progress).await;
        for change in &progress.done {
            tracing::info!("{name}: {change}");
        }
        let mut outcome = Outcome::default();
        match result {
            Ok(()) => self.hardware.forget_login(manager),
            Err(error) if progress.begun => {
                progress.done.push(format!("{error:#}"));
                bail!("{name}: {}", progress.done.join("; then "));
            }
            Err(error) => outcome.refused.push((name, format!("{error:#}"))),
        }
        outcome.done = progress.done;
        Ok(outcome)
    }
}
