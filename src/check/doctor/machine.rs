//! What can be told from this machine's own files.

use std::collections::BTreeSet;

use indicatif::HumanBytes;
use nix::sys::statvfs::{FsFlags, statvfs};

use super::context::DoctorContext;
use super::remarks::or_ok;
use crate::api::Remark;
use crate::check::{self, host};
use crate::image::{self, Images};
use crate::inventory::{Diagnostics, Installer};
use crate::render::Templates;
use crate::text::counted;

const LEAST_SPACE: u64 = 1 << 30;
/// Room to build an image, or to fetch what an install needs.
const COMFORTABLE_SPACE: u64 = 10 << 30;
const LEAST_INODES: u64 = 10_000;

pub fn inventory(context: &DoctorContext) -> Vec<Remark> {
    let diagnostics = check::check(&context.sources, &context.state_dir).diagnostics;
    let path = context.sources.path().display();
    let nodes = counted(context.cluster.nodes().len(), "node");
    vec![match (diagnostics.errors(), diagnostics.warnings()) {
        (0, 0) => Remark::ok(format!("{path}: {nodes}")),
        (0, warnings) => {
            let warnings = counted(warnings, "warning");
            Remark::ok(format!("{path}: {nodes}; `provision check` has {warnings}"))
        }
        (errors, _) => Remark::problem(
            format!("{path} has {}", counted(errors, "error")),
            "run `provision check`",
        ),
    }]
}

pub fn neighbours(context: &DoctorContext) -> Vec<Remark> {
    let count = host::neighbours(&context.cluster);
    let machines = counted(count, "machine");
    let Some(limit) = host::neighbour_limit() else {
        let unseen = format!(
            "net.ipv4.neigh.default.gc_thresh3 is hidden in a container; on its host it must exceed {count}"
        );
        return vec![Remark::skipped(unseen)];
    };
    vec![match host::neighbour_shortage(count, limit) {
        Some((problem, fix)) => {
            Remark::problem(problem, format!("`{fix}`, and the same in /etc/sysctl.d"))
        }
        None => Remark::ok(format!(
            "{machines} on the head's networks; the kernel remembers {limit}"
        )),
    }]
}

pub fn disk(context: &DoctorContext) -> Vec<Remark> {
    let state = std::path::absolute(&context.state_dir).unwrap_or_default();
    let shown = state.display();
    let Some(disk) = state.ancestors().find_map(|folder| statvfs(folder).ok()) else {
        return vec![Remark::skipped(format!("cannot look at {shown}"))];
    };
    if disk.flags().contains(FsFlags::ST_RDONLY) {
        let fix = "mount it writable, or choose another folder with --state";
        return vec![Remark::problem(
            format!("{shown} is on a read-only file system"),
            fix,
        )];
    }
    let fix = "run `provision image gc` and `provision mirror gc`, or give the folder a larger file system";
    let (free, inodes) = (
        disk.blocks_available() * disk.fragment_size(),
        disk.files_available(),
    );
    let room = format!("{} free for {shown}", HumanBytes(free));
    vec![if free < COMFORTABLE_SPACE {
        Remark::problem(format!("only {room}"), fix).only_a_warning_if(free >= LEAST_SPACE)
    } else if disk.files() > 0 && inodes < LEAST_INODES {
        Remark::problem(
            format!("{shown} has room for only {inodes} more files"),
            fix,
        )
    } else {
        Remark::ok(room)
    }]
}

pub fn loaders(context: &DoctorContext) -> Vec<Remark> {
    let (cluster, state_dir) = (&*context.cluster, &context.state_dir);
    let Ok(templates) = Templates::new(&context.sources.templates) else {
        return vec![Remark::problem(
            "a template is not valid",
            "run `provision check`",
        )];
    };
    let mut lacks = Diagnostics::default();
    check::loaders::check(cluster, &templates, state_dir, &mut lacks);
    check::installers::check(cluster, &mut lacks);
    let mut remarks = Vec::from_iter(lacks.texts().map(|(lack, fix)| Remark::problem(lack, fix)));

    let ours = cluster.nodes().iter().filter(|node| node.is_ours());
    let systems: BTreeSet<_> = ours.flat_map(|node| &node.settings.system).collect();
    let builds = match Images::new(state_dir).list() {
        Ok(builds) => builds,
        Err(error) => return [remarks, vec![Remark::skipped(format!("{error:#}"))]].concat(),
    };
    for system in systems
        .into_iter()
        .filter_map(|name| cluster.site.systems.get(name))
    {
        if let Installer::Image(wanted) = &system.installer
            && let Err(error) = image::pick_for(&builds, wanted, system.arch)
        {
            let lack = format!("the system `{}` has no image to boot", system.name);
            remarks.push(Remark::problem(lack, error.to_string()));
        }
    }
    or_ok(remarks, "every node's loader and image is at hand")
}
