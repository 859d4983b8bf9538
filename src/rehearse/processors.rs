//! The sockets, cores and threads of an emulated machine.

use std::fmt;
use std::str::FromStr;

use crate::inventory::Settings;

/// The most sockets, threads of a core, or CPUs that a declaration is emulated with. Two of a thing
/// show what more would.
const MOST_DECLARED: u32 = 2;
/// The most CPUs that an admin can ask for.
const MOST_CHOSEN: u32 = 64;

/// A machine's CPUs, written `SOCKETSxCORESxTHREADS`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Processors {
    pub sockets: u32,
    /// The cores of each socket.
    pub cores: u32,
    /// The threads of each core.
    pub threads: u32,
}

impl Processors {
    /// The smallest machine that is like the declared one.
    pub fn like(declared: &Settings) -> Self {
        let [cpus, sockets, threads] = [declared.cpus, declared.sockets, declared.threads]
            .map(|count| count.unwrap_or(1).min(MOST_DECLARED));
        Self {
            sockets,
            cores: (cpus / (sockets * threads)).max(1),
            threads,
        }
    }

    pub fn cpus(self) -> u32 {
        self.sockets * self.cores * self.threads
    }

    /// Makes what is declared true of this machine. What is not declared stays to be measured.
    pub fn declare(self, settings: &mut Settings, mut note: impl FnMut(String)) {
        for (declared, count, one, many) in [
            (&mut settings.cpus, self.cpus(), "CPU", "CPUs"),
            (&mut settings.sockets, self.sockets, "socket", "sockets"),
            (
                &mut settings.threads,
                self.threads,
                "thread a core",
                "threads a core",
            ),
        ] {
            if let Some(real) = declared.filter(|&real| real != count) {
                let what = if count == 1 { one } else { many };
                note(format!("{count} {what}, in place of {real}"));
                *declared = Some(count);
            }
        }
    }
}

impl FromStr for Processors {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = |part: &str| part.parse::<u32>().ok().filter(|&count| count > 0);
        let [Some(sockets), Some(cores), Some(threads)] =
            Vec::from_iter(text.split('x').map(count))[..]
        else {
            return Err(
                "give the sockets, the cores of each and their threads, as in 2x1x2".into(),
            );
        };
        if sockets.saturating_mul(cores).saturating_mul(threads) > MOST_CHOSEN {
            return Err(format!("a machine has at most {MOST_CHOSEN} CPUs in all"));
        }
        Ok(Self {
            sockets,
            cores,
            threads,
        })
    }
}

impl fmt::Display for Processors {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}x{}x{}", self.sockets, self.cores, self.threads)
    }
}
