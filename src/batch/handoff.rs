//! What to ask of the scheduler for one node, given what it shows now.

use super::node::{BatchNode, Condition, OURS};

/// Where we want a node to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Want {
    /// Out of service, for this reason.
    Held(String),
    InService,
}

/// The next thing to do for a node, on its way to a [`Want`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Drain it with this reason, which has our prefix.
    Drain(String),
    Resume,
    Wait(String),
    /// Nothing more is ours to do. A held node may still have jobs.
    Settled,
    Refused(String),
}

/// The next step for a node that the scheduler shows as `seen`, or does not know.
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
        (Want::InService, Condition::Invalid) => Step::Refused(node.refusal.clone()),
        (Want::InService, _) if !node.responding => Step::Wait(format!(
            "{} has not registered with the batch server",
            node.daemon
        )),
        (Want::InService, Condition::InService) => Step::Settled,
        (Want::InService, _) => Step::Resume,
    }
}

/// `why` with our prefix, in a form that comes back from the scheduler unchanged.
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
    fn another_drain_is_left_alone() {
        let drained = node(Condition::HeldByOthers, "bad DIMM");
        assert_eq!(steps(&drained), [Step::Settled, Step::Settled]);
    }

    #[test]
    fn a_refused_node_can_be_reinstalled_but_is_never_in_service() {
        let refused = Step::Refused("too little memory".into());
        let mut invalid = node(Condition::Invalid, "Low RealMemory");
        invalid.refusal = "too little memory".into();
        assert_eq!(steps(&invalid), [Step::Settled, refused]);
    }

    #[test]
    fn an_unknown_or_silent_node_is_waited_for() {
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
