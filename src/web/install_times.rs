//! Where install time goes, over many nodes.

use std::collections::BTreeMap;

use super::wire::{InstallTimes, Spread, StepTimes, SystemTimes};
use crate::lifecycle::Timing;

/// The most steps shown for one system. Installers name their own steps, so the rarest are left
/// out.
const STEP_LIMIT: usize = 64;

/// Seconds, each with its node.
type Samples<'a> = Vec<(f64, &'a str)>;

#[derive(Default)]
struct System<'a> {
    totals: Samples<'a>,
    /// Each step's samples, with the sum of the places that it had in its installs.
    steps: BTreeMap<&'a str, (usize, Samples<'a>)>,
}

/// Summarises each system's installs from its nodes' system, name and timing. Installs that did not
/// end well are left out.
pub fn install_times(nodes: &[(&str, &str, Timing)]) -> InstallTimes {
    let mut systems = BTreeMap::<&str, System>::new();
    for (system, node, timing) in nodes.iter().filter(|(_, _, timing)| timing.complete) {
        let system = systems.entry(system).or_default();
        let mut total = 0.0;
        for (place, step) in timing.steps().enumerate() {
            let seconds = step.took.unwrap_or_default().as_secs_f64();
            total += seconds;
            let (places, samples) = system.steps.entry(step.name).or_default();
            match samples.last_mut() {
                // A second attempt takes the same steps again.
                Some((sum, last)) if last == node => *sum += seconds,
                _ => {
                    *places += place;
                    samples.push((seconds, node));
                }
            }
        }
        system.totals.push((total, node));
    }
    let summary = |(name, system): (&str, System)| {
        let mut steps = Vec::from_iter(system.steps);
        steps.sort_by_key(|(_, (_, samples))| std::cmp::Reverse(samples.len()));
        steps.truncate(STEP_LIMIT);
        steps.sort_by_key(|(_, (places, samples))| 1000 * places / samples.len());
        let step = |(name, (_, samples)): (&str, (usize, Samples))| StepTimes {
            name: name.to_owned(),
            spread: spread(samples),
        };
        SystemTimes {
            system: name.to_owned(),
            total: spread(system.totals),
            steps: steps.into_iter().map(step).collect(),
        }
    };
    InstallTimes {
        systems: systems.into_iter().map(summary).collect(),
    }
}

/// The percentiles of at least one sample.
fn spread(mut samples: Samples) -> Spread {
    samples.sort_by(|one, other| one.0.total_cmp(&other.0));
    let percentile = |percent: usize| samples[(samples.len() * percent).div_ceil(100) - 1];
    Spread {
        nodes: samples.len(),
        median: percentile(50).0,
        p90: percentile(90).0,
        max: percentile(100).0,
        slowest: percentile(100).1.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn timing(steps: &[(i64, &str)], end: i64, complete: bool) -> Timing {
        let at = |second| jiff::Timestamp::from_second(second).unwrap();
        let steps = Vec::from_iter(steps.iter().map(|&(second, name)| (at(second), name)));
        let stored = json!({"steps": steps, "ended": at(end), "complete": complete});
        serde_json::from_value(stored).unwrap()
    }

    #[test]
    fn steps_keep_their_order_and_a_repeated_one_is_added_up() {
        let twice = [(0, "write"), (30, "boot"), (40, "write"), (70, "boot")];
        let times = install_times(&[
            ("os", "n1", timing(&[(0, "write"), (10, "boot")], 15, true)),
            ("os", "n2", timing(&[(0, "write"), (20, "boot")], 26, true)),
            ("os", "n3", timing(&twice, 71, true)),
            ("os", "n4", timing(&[(0, "write")], 9000, false)),
        ]);
        let wanted = json!({"systems": [{
            "system": "os",
            "total": {"nodes": 3, "median": 26.0, "p90": 71.0, "max": 71.0, "slowest": "n3"},
            "steps": [
                {"name": "write", "nodes": 3, "median": 20.0, "p90": 60.0, "max": 60.0, "slowest": "n3"},
                {"name": "boot", "nodes": 3, "median": 6.0, "p90": 11.0, "max": 11.0, "slowest": "n3"},
            ],
        }]});
        assert_eq!(json!(times), wanted);
    }
}
