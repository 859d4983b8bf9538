//! What to ask of the scheduler for one node, given what it shows now.

use serde::Serialize;

use super::Listing;

/// A node has one reason in the scheduler, so this is how we know our own.
pub(super) const OURS: &str = "provision: ";

/// A node as the scheduler sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct BatchNode {
    /// For people: `idle`, `allocated`, `draining`, `drained`, `down` and so on.
    pub state: String,
    pub reason: Option<String>,
    /// It has jobs that are running, suspended or completing.
    pub has_jobs: bool,
    /// It takes no new jobs until someone resumes it, whatever its daemon does.
    #[serde(skip)]
    pub drained: bool,
    /// Its daemon has registered and answers.
    #[serde(skip)]
    pub responding: bool,
    #[serde(skip)]
    pub condition: Condition,
    /// What runs jobs on it: `slurmd` or `pbs_mom`.
    #[serde(skip)]
    pub daemon: &'static str,
    #[serde(skip)]
    pub listing: Listing,
    /// The scheduler's further entries for the same machine.
    #[serde(skip)]
    pub twins: Vec<BatchNode>,
}

/// Who took a node out of service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    InService,
    HeldByUs,
    HeldByOthers,
    /// The scheduler did, because the node went silent or rebooted.
    Lapsed,
    /// The scheduler finds less hardware than it was told of.
    Invalid,
}

impl BatchNode {
    /// The node is back, but the scheduler keeps it out after a reboot or a silence. A quick reboot
    /// is noticed only after we have settled, so want [`Want::InService`] again for a good node.
    pub fn awaits_resume(&self) -> bool {
        // Our reason on a node that is not drained would make someone's later drain look like ours.
        let left_over = self.condition == Condition::HeldByUs && !self.drained;
        self.responding && (self.condition == Condition::Lapsed || left_over)
    }

    fn shows(&self, reason: &str) -> bool {
        let shown = self.reason.as_deref().unwrap_or_default();
        shown == reason || self.listing.reason_is_cut && reason.starts_with(shown)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Want {
    /// Out of service, for this reason.
    Held(String),
    InService,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// With this reason, which has our prefix.
    Drain(String),
    Resume,
    Wait(String),
    /// Nothing more is ours to do. A held node may still have jobs.
    Settled,
    Refused(String),
}

pub fn step(want: &Want, seen: Option<&BatchNode>) -> Step {
    let Some(node) = seen else {
        return Step::Wait("the batch system does not know this node yet".into());
    };
    match (want, node.condition) {
        (_, Condition::HeldByOthers) | (Want::Held(_), Condition::Invalid) => Step::Settled,
        (Want::Held(why), _) => match our_reason(why) {
            reason if node.drained && node.shows(&reason) => Step::Settled,
            reason => Step::Drain(reason),
        },
        (Want::InService, Condition::Invalid) => {
            // On a node that is already drained, Slurm keeps the old reason and only logs its own.
            let own = node.reason.as_deref().filter(|why| is_shortfall(why));
            let why = own.unwrap_or("too little memory or too few CPUs; see slurmctld's log");
            Step::Refused(format!("Slurm refuses the node: {why}"))
        }
        (Want::InService, _) if !node.responding => Step::Wait(format!(
            "{} has not registered with the batch server",
            node.daemon
        )),
        (Want::InService, Condition::InService) => Step::Settled,
        (Want::InService, _) => Step::Resume,
    }
}

/// Whether this is Slurm's reason for a node that has less than it should.
pub(super) fn is_shortfall(reason: &str) -> bool {
    let starts = ["Low RealMemory", "Low CPUs", "Low socket", "Low TmpDisk"];
    starts.iter().any(|start| reason.starts_with(start))
}

/// Prefixed, and in a form that comes back from the scheduler unchanged.
pub(super) fn our_reason(why: &str) -> String {
    let why = why.strip_prefix(OURS).unwrap_or(why);
    let plain = |character| match character {
        '"' => '\'',
        '|' => '/',
        // Torque would pass these on unescaped, to whatever reads its XML.
        '<' => '(',
        '>' => ')',
        '&' => '+',
        ' '..='~' => character,
        _ => '?',
    };
    let why: String = why.chars().take(200).map(plain).collect();
    match why.trim() {
        "" => format!("{OURS}held"),
        why => format!("{OURS}{why}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(condition: Condition, reason: &str) -> BatchNode {
        BatchNode {
            reason: Some(reason.to_owned()).filter(|reason| !reason.is_empty()),
            drained: !matches!(condition, Condition::InService | Condition::Lapsed),
            responding: true,
            condition,
            ..BatchNode::default()
        }
    }

    fn steps(node: &BatchNode) -> [Step; 2] {
        [Want::Held("install".into()), Want::InService].map(|want| step(&want, Some(node)))
    }

    #[test]
    fn we_drain_and_resume_what_is_ours_or_has_lapsed() {
        let drain = || Step::Drain("provision: install".into());
        let idle = node(Condition::InService, "");
        assert_eq!(steps(&idle), [drain(), Step::Settled]);
        let held = node(Condition::HeldByUs, "provision: install");
        assert_eq!(steps(&held), [Step::Settled, Step::Resume]);
        let held_before = node(Condition::HeldByUs, "provision: a check fails");
        assert_eq!(steps(&held_before), [drain(), Step::Resume]);
        let rebooted = node(Condition::Lapsed, "Node unexpectedly rebooted");
        assert_eq!(steps(&rebooted), [drain(), Step::Resume]);
    }

    #[test]
    fn f48_another_drain_is_left_alone() {
        let drained = node(Condition::HeldByOthers, "bad DIMM");
        assert_eq!(steps(&drained), [Step::Settled, Step::Settled]);
    }

    #[test]
    fn f46_a_refused_node_can_be_reinstalled_but_is_never_in_service() {
        let refused = Step::Refused("Slurm refuses the node: Low RealMemory".into());
        let invalid = node(Condition::Invalid, "Low RealMemory");
        assert_eq!(steps(&invalid), [Step::Settled, refused]);
    }

    #[test]
    fn f47_an_unknown_or_silent_node_is_waited_for() {
        assert!(matches!(step(&Want::InService, None), Step::Wait(_)));
        for condition in [Condition::InService, Condition::HeldByUs, Condition::Lapsed] {
            let mut silent = node(condition, "");
            silent.responding = false;
            assert!(matches!(steps(&silent)[1], Step::Wait(_)));
        }
    }

    #[test]
    fn a_reason_is_one_plain_line_however_often_it_is_prepared() {
        let reason = our_reason(&format!("\"a\"\n\x1b{} ", "é".repeat(300)));
        assert!(reason.starts_with("provision: 'a'???"), "{reason}");
        assert_eq!(our_reason(&reason), reason);
    }
}
