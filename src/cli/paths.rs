//! The options that every command has.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Paths {
    /// The inventory: a YAML file, or a folder of them
    #[arg(long, global = true, value_name = "PATH", env = "PROVISION_INVENTORY")]
    #[arg(default_value = "/etc/provision")]
    pub inventory: PathBuf,
    #[arg(skip)]
    pub inventory_was_named: bool,
    /// The folder for the state database, images and admin socket
    #[arg(long, global = true, value_name = "DIR", env = "PROVISION_STATE")]
    #[arg(default_value = "/var/lib/provision")]
    pub state: PathBuf,
}
