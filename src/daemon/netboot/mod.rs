//! The path of a booting node: `dhcp`, `loaders`, `windows` and `agents`, in that order. The other
//! files have what those steps serve.
//! Steps are numbered as in `docs/internals/one-boot.md`.

mod agents;
mod config;
mod dhcp;
mod documents;
mod failure_counts;
mod host_keys;
mod http;
mod installer_logs;
mod ldap;
mod loaders;
mod lookups;
mod munge;
mod node_actions;
mod repos;
mod request;
mod rescue;
mod swarms;
mod tpm;
mod windows;

pub use agents::Agents;
pub use config::NodeConfigs;
pub use dhcp::DhcpHost;
pub use documents::Documents;
pub use failure_counts::FailureCounts;
pub use host_keys::HostKeyIssuer;
pub use http::HttpHost;
pub use installer_logs::InstallerLogs;
pub use ldap::LdapHost;
pub use loaders::Loaders;
pub use munge::NodeMunge;
pub use node_actions::NodeActions;
pub use repos::NodeRepos;
pub use rescue::Rescue;
pub use swarms::Swarms;
pub use windows::Windows;
