//! What a distribution's own installer needs. These are warnings, which `install` makes errors.

use crate::boot::installer_lacks;
use crate::inventory::{Cluster, Diagnostics};

pub fn check(cluster: &Cluster, diagnostics: &mut Diagnostics) {
    for system in cluster.site.systems.values() {
        for (problem, fix) in installer_lacks(&cluster.site, system) {
            diagnostics.warning(problem, fix);
        }
    }
}
