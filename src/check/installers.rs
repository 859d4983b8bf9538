//! What installers and boot entries need. These are warnings, which their use makes errors.

use crate::boot::{installer_lacks, site_file};
use crate::inventory::{Cluster, Diagnostics};

pub fn check(cluster: &Cluster, diagnostics: &mut Diagnostics) {
    for system in cluster.site.systems.values() {
        for (problem, fix) in installer_lacks(&cluster.site, system) {
            diagnostics.warning(problem, fix);
        }
    }
    for (name, entry) in &cluster.site.boot_entries {
        let paths = [&entry.kernel].into_iter().chain(&entry.initrd);
        for path in paths.filter(|path| site_file(&cluster.site, path).is_none()) {
            let problem =
                format!("{path}, of the boot entry `{name}`, is not a file below `files`");
            diagnostics.warning(problem, "put it there".to_owned());
        }
    }
}
