//! `/metrics`. Every user of the head can read it, so it names no node and holds no text from one.

use std::collections::BTreeMap;

use anyhow::Result;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use std::sync::atomic::AtomicU64;

use super::state::Web;
use crate::inventory::STATES;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A series' labels. Values are the inventory's names or our own words, none of which needs
/// escaping.
type Labels = Vec<(&'static str, String)>;

struct Metrics(Registry);

impl Metrics {
    fn single(&mut self, name: &str, help: &str, value: f64) {
        self.0.register(name, help, ConstGauge::new(value));
    }

    fn gauges(&mut self, name: &str, help: &str, values: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).set(value);
        }
        self.0.register(name, help, family);
    }

    fn counters(&mut self, name: &str, help: &str, values: impl Iterator<Item = (Labels, u64)>) {
        let family = Family::<Labels, Counter>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).inc_by(value);
        }
        self.0.register(name, help, family);
    }
}

fn label(key: &'static str, value: &str) -> Labels {
    vec![(key, value.to_owned())]
}

pub fn text(web: &Web) -> Result<String> {
    let snapshot = web.snapshot();
    let overview = &snapshot.overview;
    let mut profiles = BTreeMap::<&str, BTreeMap<&str, f64>>::new();
    let mut causes = BTreeMap::<&str, f64>::new();
    for node in &overview.nodes {
        let states = profiles.entry(node.profile.as_deref().unwrap_or_default());
        // A series that is missing at zero makes alerts awkward.
        let states = states.or_insert_with(|| STATES.map(|state| (state, 0.0)).into());
        *states.entry(node.state.name()).or_default() += 1.0;
        if let Some(cause) = &node.cause {
            *causes.entry(cause).or_default() += 1.0;
        }
    }

    let mut metrics = Metrics(Registry::with_prefix("provision"));
    let mut build = label("cluster", &overview.cluster);
    build.extend(label("version", env!("CARGO_PKG_VERSION")));
    metrics.gauges("build_info", "Always 1", [(build, 1.0)]);
    let nodes = profiles.iter().flat_map(|(profile, states)| {
        let labels = |state| [label("profile", profile), label("state", state)].concat();
        (states.iter()).map(move |(state, count)| (labels(state), *count))
    });
    metrics.gauges("nodes", "Nodes in each state", nodes);
    let causes = (causes.iter()).map(|(cause, count)| (label("cause", cause), *count));
    metrics.gauges("nodes_by_cause", "Nodes with each diagnosis", causes);
    let entered = web.entered.lock().clone();
    let entered = STATES.map(|state| (label("state", state), *entered.get(state).unwrap_or(&0)));
    let help = "Times that a node entered each state";
    metrics.counters("state_changes", help, entered.into_iter());
    let configs = overview.nodes.iter().flat_map(|node| &node.config);
    let stale = configs.filter(|config| config.state != "current").count();
    let help = "Nodes whose configuration is not the inventory's";
    metrics.single("nodes_with_stale_config", help, stale as f64);
    let help = "Warnings that `provision status` shows";
    metrics.single("warnings", help, overview.warnings.len() as f64);
    let help = "When the states were last worked out";
    let published = overview.time.as_second() as f64;
    metrics.single("last_look_timestamp_seconds", help, published);

    let systems = snapshot.install_times.systems.iter();
    let medians = systems.map(|times| (label("system", &times.system), times.total.median));
    let help = "From arming to ready, over each node's last install";
    metrics.gauges("install_median_seconds", help, medians);

    let hooks = web.hooks.counts();
    let failures = (hooks.iter()).map(|(name, counts)| (label("hook", name), counts.failures));
    metrics.counters("hook_failures", "Calls of a hook that failed", failures);
    let dropped = (hooks.iter()).map(|(name, counts)| (label("hook", name), counts.dropped));
    let help = "Changes that a hook was too slow for";
    metrics.counters("hook_dropped_changes", help, dropped);

    let mut text = String::new();
    encode(&mut text, &metrics.0)?;
    Ok(text)
}
