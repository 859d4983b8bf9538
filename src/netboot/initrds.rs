//! The initrd that a node is served: its build's drivers, the tools, and our scripts. The kernel
//! unpacks these in turn, so ours replace any programs that a build has brought along.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use arc_swap::ArcSwap;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::Tools;
use crate::atomic::Draft;
use crate::image::{Image, Images, Part};
use crate::inventory::Arch;

const INIT: &str = include_str!("../../templates/node/init");
const AGENT: &str = include_str!("../../templates/node/agent");
const HTTP: &str = include_str!("../../templates/node/http.sh");
const TPM: &str = include_str!("../../templates/node/tpm.sh");
const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";
/// How long a build is left alone after its initrd could not be written.
const PAUSE: Duration = Duration::from_secs(60);

/// What a build's netboot is served beside its kernel and root.
#[derive(Clone)]
pub struct BootFiles {
    /// For our scripts, which fetch the disk drivers if they need them.
    pub initrd: PathBuf,
    /// For a site's own scripts, which expect the disks to be there.
    pub initrd_with_disks: PathBuf,
    pub disk_tools: PathBuf,
    pub swarm_tools: PathBuf,
}

/// The initrds of each build, in `netboot/initrds/`. All can be made again.
pub struct Initrds {
    folder: PathBuf,
    images: Images,
    pub tools: Tools,
    ready: ArcSwap<HashMap<String, BootFiles>>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    endings: HashMap<Arch, Ending>,
    faults: HashMap<String, (Instant, String)>,
}

/// What follows the drivers in each initrd of one processor.
struct Ending {
    /// The tools' folder, and when it changed.
    source: (PathBuf, SystemTime),
    scripts: Vec<u8>,
    id: String,
}

impl Initrds {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            folder: state_dir.join("netboot/initrds"),
            images: Images::new(state_dir),
            tools: Tools::new(state_dir),
            ready: Default::default(),
            known: Default::default(),
        }
    }

    /// Reads only memory.
    pub fn of(&self, hash: &str) -> Option<BootFiles> {
        self.ready.load().get(hash).cloned()
    }

    /// Makes the initrds that these builds lack, if their tools are there, and removes all others.
    /// Returns why any cannot be made, and blocks.
    pub fn follow(&self, builds: &[Image]) -> Vec<String> {
        let mut known = self.known.lock();
        let Known { endings, faults } = &mut *known;
        faults.retain(|_, (since, _)| since.elapsed() < PAUSE);
        let mut ready = HashMap::new();
        for build in builds.iter().rev() {
            let Some(tools) = self.tools.find(build.arch) else {
                continue;
            };
            if faults.contains_key(&build.hash) {
                continue;
            }
            match self.make(build, tools, endings) {
                Ok(files) => _ = ready.insert(build.hash.clone(), files),
                Err(why) => {
                    let (name, hash) = (&build.name, &build.hash);
                    let fault = format!("the build {name}@{hash} cannot be netbooted: {why:#}");
                    faults.insert(hash.clone(), (Instant::now(), fault));
                }
            }
        }
        let both = |files: &BootFiles| [files.initrd.clone(), files.initrd_with_disks.clone()];
        let wanted = HashSet::<_>::from_iter(ready.values().flat_map(both));
        self.ready.store(Arc::new(ready));
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if !wanted.contains(&entry.path()) {
                // It is tried again next time.
                let _ = fs::remove_file(entry.path());
            }
        }
        faults.values().map(|(_, why)| why.clone()).collect()
    }

    fn make(
        &self,
        build: &Image,
        tools: PathBuf,
        endings: &mut HashMap<Arch, Ending>,
    ) -> Result<BootFiles> {
        let source = (tools.clone(), tools.metadata()?.modified()?);
        if (endings.get(&build.arch)).is_none_or(|ending| ending.source != source) {
            endings.insert(build.arch, Ending::read(source)?);
        }
        let ending = &endings[&build.arch];
        let make = |suffix, drivers: &[Part]| -> Result<PathBuf> {
            let name = format!("{}-{}{suffix}", build.hash, ending.id);
            let path = self.folder.join(name);
            if !path.exists() {
                self.write(&path, build, drivers, ending)?;
            }
            Ok(path)
        };
        let initrd = make("", &[Part::Initrd])?;
        let initrd_with_disks = match build.extra(Part::DiskDrivers) {
            Some(_) => make("-disks", &[Part::Initrd, Part::DiskDrivers])?,
            None => initrd.clone(),
        };
        Ok(BootFiles {
            initrd,
            initrd_with_disks,
            disk_tools: tools.join("disk"),
            swarm_tools: tools.join("swarm"),
        })
    }

    fn write(&self, path: &Path, build: &Image, drivers: &[Part], ending: &Ending) -> Result<()> {
        let stored = |part: &Part| self.images.path(&build.hash, *part);
        // A build's drivers are in xz if its kernel reads that.
        let start = match is_xz(&stored(&Part::Initrd))? {
            true => "start.xz",
            false => "start",
        };
        fs::create_dir_all(&self.folder)?;
        let mut draft = Draft::new(path)?;
        for archive in (drivers.iter().map(stored)).chain([ending.source.0.join(start)]) {
            let size = io::copy(&mut open(&archive)?, &mut draft)?;
            // The kernel looks for an archive at multiples of four, and skips zeros.
            draft.write_all(&[0; 4][(size % 4) as usize..])?;
        }
        draft.write_all(&ending.scripts)?;
        // What is left for the node to fetch, as `extra` in tools.sh reads it.
        let left = Part::EXTRA.into_iter().filter(|it| !drivers.contains(it));
        let line = |part: Part| {
            let extra = build.extra(part)?;
            Some(format!("{} {} {}\n", part.name(), extra.sha256, extra.size))
        };
        let extras = String::from_iter(left.filter_map(line));
        draft.write_all(&archive([("extras", 0o100_644, &extras)])?)?;
        draft.commit(0o644)?;
        Ok(())
    }
}

impl Ending {
    fn read(source: (PathBuf, SystemTime)) -> Result<Self> {
        let digest = |name| {
            let path = source.0.join(name);
            let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()));
            anyhow::Ok(hex::encode(Sha256::digest(bytes?)))
        };
        let start = digest("start")?;
        let (disk, swarm) = (digest("disk")? + "\n", digest("swarm")? + "\n");
        let files = [
            ("init", 0o100_755, INIT),
            ("agent", 0o100_755, AGENT),
            ("http.sh", 0o100_644, HTTP),
            ("tpm.sh", 0o100_644, TPM),
            ("disk-tools.sha256", 0o100_644, &disk),
            ("swarm-tools.sha256", 0o100_644, &swarm),
        ];
        let scripts = archive(files)?;
        let id = Sha256::digest([start.as_bytes(), &scripts].concat());
        Ok(Self {
            source,
            scripts,
            id: hex::encode(&id[..8]),
        })
    }
}

/// Files, each with its name and mode, as the kernel unpacks them.
fn archive<const N: usize>(files: [(&str, u32, &str); N]) -> io::Result<Vec<u8>> {
    let files = files
        .map(|(name, mode, text)| (cpio::NewcBuilder::new(name).mode(mode), Cursor::new(text)));
    cpio::write_cpio(files.into_iter(), Vec::new())
}

fn is_xz(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    (open(path)?.take(XZ_MAGIC.len() as u64)).read_to_end(&mut start)?;
    Ok(start == XZ_MAGIC)
}

fn open(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("cannot read {}", path.display()))
}
