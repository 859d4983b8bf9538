//! The node that a rescue system is rendered for.

use std::sync::Arc;

use crate::inventory::{Boot, Node, NodeConfig, Role, Settings};

/// The node as a rescue starts it: diskless, and with nothing that would mount, purge or run jobs.
pub fn for_rescue(node: &Node) -> Node {
    let settings = Settings {
        boot: Boot::Memory,
        role: Role::Service,
        partitions: Vec::new(),
        packages: Vec::new(),
        pre: None,
        post: Some(include_str!("../../../templates/node/rescue.sh").into()),
        config: NodeConfig {
            directory: Some(false),
            kernel_modules: node.settings.config.kernel_modules.clone(),
            ..NodeConfig::default()
        },
        ..(*node.settings).clone()
    };
    Node {
        settings: Arc::new(settings),
        ..node.clone()
    }
}
