//! What is made on a node's disks for its declared partitions. Every installer follows this.

use std::collections::HashSet;

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::storage::{Disk, Filesystem, Partition, RaidLevel};

const MIB: u64 = 1 << 20;
const BOOT_SIZE: u64 = 1024 * MIB;
/// LVM gives out space in extents of this size.
const EXTENT: u64 = 4 * MIB;
/// LVM's own records, and its alignment to the widest stripe.
const GROUP_OVERHEAD: u64 = 32 * MIB;

/// The areas of a disk in order, without those that the firmware needs.
#[derive(Debug, Default, Serialize)]
#[serde(transparent)]
pub struct Layout(Vec<Area>);

/// A partition or, on a RAID set, an array over one partition of each member.
#[derive(Debug, Serialize)]
struct Area {
    /// The array's name.
    name: String,
    /// A path, `swap`, or the name of its volume group.
    mount: String,
    /// The bytes that it offers; `None` is the rest of the disk.
    size: Option<u64>,
    /// A file system, `swap` or `lvm`.
    filesystem: &'static str,
    keep: bool,
    raid: Option<RaidLevel>,
    volumes: Vec<Volume>,
}

/// A logical volume.
#[derive(Debug, Serialize)]
struct Volume {
    name: String,
    mount: String,
    size: Option<u64>,
    filesystem: Filesystem,
}

impl Layout {
    /// The layout of a disk that a node boots from.
    pub fn bootable(disk: Option<&Disk>, partitions: &[Partition]) -> Self {
        let plain = |mount: &str, size| Partition {
            mount: mount.into(),
            size,
            filesystem: Filesystem::Ext4,
            keep: false,
            discard: false,
            erase_foreign: false,
            lvm: None,
        };
        let mut all = partitions.to_vec();
        if all.is_empty() {
            all.push(plain("/", None));
        }
        // A boot loader sees one disk for certain, and may not know LVM.
        let is_striped = disk.and_then(Disk::raid) == Some(RaidLevel::Stripe);
        let hides_root = |it: &Partition| it.mount == "/" && (is_striped || it.lvm.is_some());
        if all.iter().any(hides_root) && !all.iter().any(|it| it.mount == "/boot") {
            all.insert(0, plain("/boot", Some(BOOT_SIZE)));
        }
        Self::new(disk, &all)
    }

    /// The layout of just these partitions. A group stands where its last volume does, so one that
    /// takes the rest comes last.
    pub fn new(disk: Option<&Disk>, partitions: &[Partition]) -> Self {
        let raid = disk.and_then(Disk::raid);
        // Anaconda has one set of names for arrays and groups.
        let groups = partitions.iter().filter_map(|it| it.lvm.clone());
        let mut names = Names(groups.chain(["esp".into()]).collect());
        let mut volume_names = Names::default();
        let mut areas: Vec<Area> = Vec::new();
        for partition in partitions {
            let (mount, size) = (partition.mount.clone(), partition.size);
            let Some(group) = &partition.lvm else {
                areas.push(Area {
                    name: names.take(&mount),
                    raid: raid.map(|level| match &*mount {
                        "/boot" => RaidLevel::Mirror,
                        _ => level,
                    }),
                    mount,
                    size,
                    filesystem: partition.filesystem.name(),
                    keep: partition.keep,
                    volumes: Vec::new(),
                });
                continue;
            };
            let is_it = |area: &Area| !area.volumes.is_empty() && area.mount == *group;
            let mut area = match areas.iter().position(is_it) {
                Some(at) => areas.remove(at),
                None => Area {
                    name: names.take(&format!("pv-{group}")),
                    mount: group.clone(),
                    size: Some(GROUP_OVERHEAD),
                    filesystem: "lvm",
                    keep: false,
                    raid,
                    volumes: Vec::new(),
                },
            };
            let size = size.map(|size| size.div_ceil(EXTENT).saturating_mul(EXTENT));
            area.size = (area.size.zip(size)).map(|(sum, size)| sum.saturating_add(size));
            area.volumes.push(Volume {
                name: volume_names.take(&mount),
                mount,
                size,
                filesystem: partition.filesystem,
            });
            areas.push(area);
        }
        Self(areas)
    }
}

/// What marks a disk as having these local partitions, if there are any. It is on nodes' disks, so
/// it must stay the same from one release to the next.
pub fn local_mark(disk: Option<&Disk>, partitions: &[Partition]) -> Option<String> {
    let mut text = String::new();
    for partition in partitions {
        let (size, group) = (partition.size.unwrap_or(0), partition.lvm.as_deref());
        let (mount, filesystem) = (&partition.mount, partition.filesystem);
        text += &format!("{mount} {size} {filesystem} {}\n", group.unwrap_or("-"));
    }
    if let Some(Disk::Raid { level, members }) = disk {
        text += &format!("raid {level} {}\n", members.len());
    }
    let digest = hex::encode(&Sha256::digest(text)[..8]);
    (!partitions.is_empty()).then(|| format!("local:{digest}"))
}

/// The names that are taken.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    /// A new name that md and LVM both take: `root` for `/`, and `var-log` for `/var/log`.
    fn take(&mut self, mount: &str) -> String {
        let words = mount.split(|c: char| !c.is_ascii_alphanumeric());
        let mut stem = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
        let is_reserved = stem.starts_with("snapshot") || stem.starts_with("pvmove");
        if stem.is_empty() {
            stem = "root".into();
        } else if is_reserved || !stem.starts_with(|c: char| c.is_ascii_alphabetic()) {
            stem.insert_str(0, "fs-");
        }
        stem.truncate(24);
        let (mut name, mut count) = (stem.clone(), 1);
        while !self.0.insert(name.clone()) {
            count += 1;
            name = format!("{stem}{count}");
        }
        name
    }
}
