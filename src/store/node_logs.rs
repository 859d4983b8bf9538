//! What installers or consoles printed: for each node a file of `TIME TEXT` lines, and the one before it.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
// Unlike that of `std`, it takes no memory for its empty places.
use tokio::sync::mpsc::{Receiver, Sender, channel};

const FILE_LIMIT: u64 = 1 << 20;
const LINES_A_MINUTE: u32 = 6000;
/// How many lines may wait for the disk. Past this they are dropped, as the network might have
/// done.
const QUEUE: usize = 32_768;

/// One folder of logs, and the queue to the thread that writes them.
pub struct NodeLogs {
    folder: PathBuf,
    queue: Sender<(String, String)>,
    /// For each node, when its minute began and the lines since.
    rates: Mutex<HashMap<String, (Timestamp, u32)>>,
}

impl NodeLogs {
    pub fn start(folder: PathBuf) -> Self {
        let (queue, lines) = channel(QUEUE);
        let place = folder.clone();
        std::thread::spawn(move || write_all(&place, lines));
        Self {
            folder,
            queue,
            rates: Mutex::default(),
        }
    }

    /// Queues a line, and never blocks. Returns whether it is the node's first in a minute.
    pub fn add(&self, node: &str, text: &str, now: Timestamp) -> bool {
        let mut rates = self.rates.lock();
        let (since, count) = rates.entry(node.to_owned()).or_insert((now, 0));
        if now.duration_since(*since).as_mins() != 0 {
            (*since, *count) = (now, 0);
        }
        *count = count.saturating_add(1);
        let text = match *count {
            ..LINES_A_MINUTE => text,
            LINES_A_MINUTE => "(too many lines; the rest of this minute's are dropped)",
            _ => return false,
        };
        let _ = self
            .queue
            .try_send((node.to_owned(), format!("{now} {text}\n")));
        *count == 1
    }

    /// A node's lines, oldest first. This blocks.
    pub fn read(
        &self,
        node: &str,
        since: Option<Timestamp>,
    ) -> io::Result<Vec<(Timestamp, String)>> {
        let mut lines = Vec::<(Timestamp, String)>::new();
        for path in files(&self.folder, node) {
            let written = path.metadata().and_then(|about| about.modified());
            // A file's clock is coarser than ours.
            let written = written.map(|at| Timestamp::try_from(at + Duration::from_secs(2)).ok());
            if written.is_ok_and(|at| at < since) {
                continue;
            }
            let bytes = match fs::read(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                bytes => bytes?,
            };
            lines.extend(String::from_utf8_lossy(&bytes).lines().filter_map(|line| {
                let (time, text) = line.split_once(' ')?;
                Some((time.parse().ok()?, text.to_owned()))
            }));
        }
        lines.retain(|(time, _)| Some(*time) >= since);
        Ok(lines)
    }
}

/// The paths of a node's two files, the older first.
fn files(folder: &Path, node: &str) -> [PathBuf; 2] {
    ["old", "log"].map(|ending| folder.join(format!("{node}.{ending}")))
}

fn write_all(folder: &Path, mut lines: Receiver<(String, String)>) {
    let mut failing = false;
    while let Some((node, line)) = lines.blocking_recv() {
        let written = append(folder, &node, &line);
        if let Err(error) = &written
            && !failing
        {
            tracing::warn!("cannot keep nodes' logs in {}: {error}", folder.display());
        }
        failing = written.is_err();
    }
}

fn append(folder: &Path, node: &str, line: &str) -> io::Result<()> {
    let [old, current] = files(folder, node);
    match current.metadata() {
        Ok(about) if about.len() + line.len() as u64 > FILE_LIMIT => fs::rename(&current, old)?,
        Ok(_) => {}
        Err(_) => DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder)?,
    }
    let mut file = File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(current)?;
    file.write_all(line.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_off_for_a_minute_and_only_the_newest_lines_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let (queue, mut lines) = channel(QUEUE);
        let logs = NodeLogs {
            folder: folder.path().into(),
            queue,
            rates: Mutex::default(),
        };
        let (start, long) = (Timestamp::UNIX_EPOCH, "x".repeat(500));
        for _ in 0..2 * LINES_A_MINUTE {
            logs.add("n01", &long, start);
        }
        assert!(logs.add("n02", "another node", start));
        assert!(logs.add("n01", "later", Timestamp::from_second(60).unwrap()));
        let queued = Vec::from_iter(std::iter::from_fn(|| lines.try_recv().ok()));
        assert_eq!(queued.len(), LINES_A_MINUTE as usize + 2);
        for (node, line) in queued {
            append(folder.path(), &node, &line).unwrap();
        }
        let kept = logs.read("n01", None).unwrap();
        let [.., (_, notice), (_, last)] = &kept[..] else {
            panic!()
        };
        assert!(notice.contains("dropped") && last == "later");
        let bytes: usize = kept.iter().map(|(_, text)| text.len()).sum();
        assert!((FILE_LIMIT..2 * FILE_LIMIT).contains(&(bytes as u64)));
    }
}
