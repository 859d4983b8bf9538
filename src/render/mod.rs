//! Templates: embedded, overridable by a site, with a quoting filter for each format.

mod boot;
mod config;
mod directory;
mod document;
mod engine;
mod filters;
mod host_keys;
mod kernel_args;
mod launch;
mod munge;
mod packages;
mod repos;
mod ssh;
mod subject;
mod variables;

pub use boot::Booting;
pub use config::{Configuration, Script};
pub use document::Document;
pub use engine::Templates;
pub use filters::shell_word;
pub use launch::launch_script;
pub use munge::{has_our_munge_key, munge_script};
pub use packages::{
    batch_packages, gets_usual_daemon, job_login_module, kexec_package, leaves_daemon_to_site,
    needed_packages, plain_name, submit_client, time_daemon,
};
pub use ssh::Ssh;
pub use subject::{Disclosure, Subject};
pub use variables::{ImageVariables, this_host};
