//! The files beside slurm.conf. It names each with a digest, so that a change to one of them is
//! loaded like any other.

use crate::batch::file;

pub const SCRIPT: &str = "job_submit.lua";
pub const GRES: &str = "gres.conf";
pub const CGROUPS: &str = "cgroup.conf";
pub const TOPOLOGY: &str = "topology.conf";
pub const ALL: [&str; 4] = [SCRIPT, GRES, CGROUPS, TOPOLOGY];

/// A line of slurm.conf which says that only a start of the controller shows if the script is good.
pub const UNTRIED_SCRIPT: &str = "# The script is from the site's own template.\n";

/// The line of slurm.conf for the file `name`, which holds `text`.
pub fn mention(name: &str, text: &str) -> String {
    format!("\n# {name} {}\n", file::digest(text.as_bytes()))
}

/// The digest that `conf` has for the file `name`.
pub fn mentioned<'a>(conf: &'a str, name: &str) -> Option<&'a str> {
    let start = format!("# {name} ");
    conf.lines()
        .rev()
        .find_map(|line| line.strip_prefix(&start))
}
