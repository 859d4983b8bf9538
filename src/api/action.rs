//! Which requests are admin actions. No match here has a wildcard, so a new request does not
//! compile until it says whether it changes anything, and the daemon records those that do.
#![deny(clippy::wildcard_enum_match_arm)]

use super::{DiscoverRequest, HardwareRequest, Origin, PowerAction, Request, RolloutRequest};
use crate::nodeset::fold;
use crate::rollout::Steering;

/// A request in the words of the command that makes it.
pub struct Deed {
    pub words: String,
    /// A selection of nodes.
    pub nodes: Option<String>,
}

impl Deed {
    pub fn new(words: impl Into<String>) -> Self {
        let (words, nodes) = (words.into(), None);
        Self { words, nodes }
    }

    pub fn on(verb: &str, nodes: &str) -> Self {
        Self {
            words: format!("{verb} {nodes}"),
            nodes: Some(nodes.to_owned()),
        }
    }

    /// Adds a word if `given`.
    pub fn with(mut self, word: &str, given: bool) -> Self {
        if given {
            self.words = format!("{} {word}", self.words);
        }
        self
    }

    fn because(self, reason: Option<&String>) -> Self {
        match reason {
            Some(reason) => self.with(&format!("--reason {reason:?}"), true),
            None => self,
        }
    }

    /// Adds `NAME`, or `NAME@VERSION`.
    pub fn of(self, name: &str, version: Option<&String>) -> Self {
        match version {
            Some(version) => self.with(&format!("{name}@{version}"), true),
            None => self.with(name, true),
        }
    }
}

impl Request {
    /// `None` if it only reads.
    pub fn deed(&self) -> Option<Deed> {
        Some(match self {
            Self::Status { .. } | Self::Log { .. } | Self::InstallerLog { .. } => return None,
            Self::Propose { .. } | Self::Examine { .. } | Self::Why { .. } => return None,
            Self::Web { new_token: false } => return None,
            Self::Web { new_token: true } => Deed::new("web --new-token"),
            Self::Discover(request) => return request.deed(),
            Self::Rollout(request) => return request.deed(),
            Self::Adopt(request) => return request.deed(),
            Self::Once(request) => return request.deed(),
            Self::Hardware(request) => return request.deed(),
            Self::Plan { .. } | Self::ConsoleLog { .. } => return None,
            Self::Apply { from, force } => match from {
                Origin::Files(None) => Deed::new("apply"),
                Origin::Files(Some(path)) => {
                    Deed::new(format!("apply --inventory {}", path.display()))
                }
                Origin::Previous => Deed::new("apply --rollback"),
            }
            .with("--force", *force),
            Self::Install { proposals, force } => {
                let nodes = fold(proposals.iter().map(|one| one.node.as_str()));
                Deed::on("install", &nodes).with("--force", *force)
            }
            Self::Start { names } => Deed::on("netboot", &fold(names.iter().map(String::as_str))),
            Self::Cancel { nodes, force } => {
                Deed::on("install --cancel", nodes).with("--force", *force)
            }
            Self::Drain { nodes, reason } => Deed::on("drain", nodes).because(Some(reason)),
            Self::Resume { nodes, reason } => Deed::on("resume", nodes).because(reason.as_ref()),
            Self::Move { nodes, repos } => (repos.iter())
                .fold(Deed::on("mirror move", nodes), |deed, (repo, id)| {
                    deed.of(repo, id.as_ref())
                }),
            Self::Power {
                nodes,
                action,
                force,
            } => {
                let verb = match action {
                    PowerAction::Status | PowerAction::Health => return None,
                    PowerAction::On => "power on",
                    PowerAction::Off => "power off",
                    PowerAction::Cycle => "power cycle",
                    PowerAction::Identify { lit: true } => "power identify",
                    PowerAction::Identify { lit: false } => "power identify --off",
                };
                Deed::on(verb, nodes).with("--force", *force)
            }
            Self::BatchApply { force } => Deed::new("batch apply").with("--force", *force),
            // Whoever has the console can change anything on the node.
            Self::Console { node } => Deed::on("console", node),
        })
    }
}

impl RolloutRequest {
    fn deed(&self) -> Option<Deed> {
        let on = |verb: &str, id: &Option<u32>| match id {
            Some(id) => Deed::new(format!("rollout {verb} {id}")),
            None => Deed::new(format!("rollout {verb}")),
        };
        Some(match self {
            Self::List | Self::Propose { .. } => return None,
            Self::ProposeRollback { id } => on("pause", id).with("(for a rollback)", true),
            Self::Start(plan) => {
                let nodes = fold(plan.steps.iter().map(|step| step.node.as_str()));
                let flags = format!("--method {} --max {}", plan.method.name(), plan.max);
                match plan.undoes {
                    None => Deed::on("rollout start", &nodes).with(&flags, true),
                    Some(_) => Deed {
                        nodes: Some(nodes),
                        ..on("rollback", &plan.undoes)
                    },
                }
            }
            Self::Steer { id, how } => match how {
                Steering::Pause => on("pause", id),
                Steering::Resume { skip } => on("resume", id).with("--skip", *skip),
                Steering::Cancel => on("cancel", id),
            },
        })
    }
}

impl HardwareRequest {
    fn deed(&self) -> Option<Deed> {
        Some(match self {
            Self::PlanSetup { .. } | Self::Compare { .. } => return None,
            Self::Replace(replace) => {
                let macs = Vec::from_iter(replace.macs.iter().map(ToString::to_string));
                Deed::on("replace", &replace.node)
                    .with(&format!("--mac {}", macs.join(",")), !macs.is_empty())
                    .with("--force", replace.force)
                    .with("--no-power", replace.no_power)
            }
            Self::CancelReplace { node } => Deed::on("replace --cancel", node),
            Self::SetUp { manager, from } => Deed::new(match from {
                Some(from) => format!("manager setup {manager} --from {from}"),
                None => format!("manager setup {manager}"),
            }),
        })
    }
}

impl DiscoverRequest {
    fn deed(&self) -> Option<Deed> {
        Some(match self {
            Self::Unbound { .. } | Self::Unknown => return None,
            Self::Ports { .. } | Self::PlanChassis { .. } => return None,
            Self::Survey { nodes, consent } => match nodes {
                Some(nodes) => Deed::on("discover", nodes),
                None => Deed::new("discover"),
            }
            .with("--yes", *consent),
            Self::Bind {
                node,
                macs,
                consent,
            } => {
                let macs = Vec::from_iter(macs.iter().map(ToString::to_string)).join(",");
                let deed = Deed::on("discover", node).with(&format!("--mac {macs}"), true);
                deed.with("--yes", *consent)
            }
            Self::Forget { nodes, consent } => {
                Deed::on("discover --forget", nodes).with("--yes", *consent)
            }
            // Some of these names are chassis, so they are no selection.
            Self::PrepareChassis { changes } => {
                let names = fold(changes.iter().map(|change| change.name.as_str()));
                Deed::new(format!("chassis prepare {names}"))
            }
        })
    }
}
