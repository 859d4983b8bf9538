//! `manager setup`

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail, ensure};

use super::Daemon;
use crate::api::Outcome;
use crate::hardware::{Progress, Setup};
use crate::inventory::Manager;
use crate::text::counted;

impl Daemon {
    /// Each manager of these nodes, with what may be changed on it. It asks none.
    pub(super) fn plan_setup(
        &self,
        nodes: &str,
        from: Option<Ipv4Addr>,
    ) -> Result<Outcome<(String, String)>> {
        let (view, host_keys) = (self.fleet.view(), self.modules_host_keys());
        let cluster = &*view.cluster;
        let place = |manager: &Manager| (manager.address, manager.unusual_port());
        let selected = self.select_some(&view, nodes)?.into_iter();
        let places = BTreeSet::from_iter(
            selected
                .filter_map(|node| cluster.manager_of(node))
                .map(place),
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
            .filter(|(_, one)| places.contains(&place(one)))
        {
            match Setup::new(cluster, manager, from, &host_keys) {
                Ok(setup) => plan.done.push((name, setup.describe())),
                Err(error) => plan.refused.push((name, format!("{error:#}"))),
            }
        }
        Ok(plan)
    }

    pub(super) async fn set_up(
        &self,
        name: String,
        from: Option<Ipv4Addr>,
    ) -> Result<Outcome<String>> {
        let _one_at_a_time = self.hardware.setting_up.lock().await;
        let (view, host_keys) = (self.fleet.view(), self.modules_host_keys());
        let found = view.cluster.managers().find(|(one, _)| *one == name);
        let (_, manager) = found.with_context(|| format!("{name} has left the inventory"))?;
        let mut progress = Progress::default();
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
