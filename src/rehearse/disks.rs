//! The emulated machines' disks.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use indicatif::HumanBytes;
use rustix::io::{FdFlags, fcntl_setfd};

use crate::inventory::{Boot, Disk, Partition, Settings};

/// The limit on a partition, and the size of one that takes the rest of the disk.
const LARGEST_PARTITION: u64 = 16 << 30;
/// The room on a disk for the partition table, the loader's partitions, `/boot` and rounding.
const OVERHEAD: u64 = 2 << 30;

/// What an install makes on the node's disks. `None` if it uses no disk.
fn layout(settings: &Settings) -> Option<&[Partition]> {
    match settings.boot {
        Boot::Disk => Some(&settings.partitions),
        _ => Some(&settings.local_partitions[..]).filter(|list| !list.is_empty()),
    }
}

/// Has the node ask for the disks that its machine has, and for no more room than they give.
pub fn substitute(settings: &mut Settings, mut note: impl FnMut(String)) {
    match (layout(settings).is_some(), settings.disk.take()) {
        (false, _) => note("no disk".into()),
        (true, None) => note("one blank virtio disk".into()),
        (true, Some(Disk::Raid { level, members })) => {
            let count = members.len();
            note(format!(
                "{count} blank SCSI disks, in place of the `members`"
            ));
            let member = |number| Disk::Match {
                wwn: None,
                serial: Some(format!("disk{number}")),
                size: None,
            };
            let members = (0..count).map(member).collect();
            settings.disk = Some(Disk::Raid { level, members });
        }
        (true, Some(_)) => note("one blank virtio disk, in place of the named `disk`".into()),
    }
    for partition in (settings.partitions.iter_mut()).chain(&mut settings.local_partitions) {
        if let Some(real) = partition.size.filter(|&size| size > LARGEST_PARTITION) {
            let [most, real] = [LARGEST_PARTITION, real].map(HumanBytes);
            note(format!(
                "{most} for {}, in place of {real}",
                partition.mount
            ));
            partition.size = Some(LARGEST_PARTITION);
        }
    }
}

/// Gives the machine its disks. They are files in `scratch` that have no name, so they are never
/// left behind. Keep them open until it has started.
pub fn attach(qemu: &mut Command, settings: &Settings, scratch: &Path) -> Result<Vec<File>> {
    let Some(layout) = layout(settings) else {
        return Ok(Vec::new());
    };
    let sizes = layout.iter().map(|it| it.size.unwrap_or(LARGEST_PARTITION));
    let size = sizes
        .reduce(|all, one| all + one)
        .unwrap_or(LARGEST_PARTITION);
    let count = settings.disk.as_ref().map_or(1, |it| it.members().len());
    let attach_one = |number| {
        let file = tempfile::tempfile_in(scratch)?;
        file.set_len((size + OVERHEAD).next_multiple_of(1 << 20))?;
        fcntl_setfd(&file, FdFlags::empty())?;
        let (name, descriptor) = (format!("disk{number}"), file.as_raw_fd());
        qemu.arg("-blockdev").arg(format!(
            "file,node-name={name},filename=/proc/self/fd/{descriptor},cache.no-flush=on,discard=unmap"
        ));
        let kind = match count {
            1 => "virtio-blk-pci".into(),
            // These can be pulled out and put back. Each has a controller of its own, since OVMF
            // finds no disk on one that has lost its first.
            _ => {
                qemu.args(["-device", &format!("virtio-scsi-pci,id=scsi{number}")]);
                format!("scsi-hd,bus=scsi{number}.0")
            }
        };
        qemu.arg("-device").arg(format!(
            "{kind},id={name},drive={name},serial={name},bootindex={}",
            number + 2
        ));
        Ok(file)
    };
    (0..count).map(attach_one).collect()
}
