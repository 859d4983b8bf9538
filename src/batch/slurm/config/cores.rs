//! How a node's CPUs divide into sockets, cores and threads.

use serde::Serialize;

use crate::batch::Measured;
use crate::inventory::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Topology {
    pub sockets: u32,
    /// The cores of each socket.
    pub cores: u32,
    /// The threads of each core.
    pub threads: u32,
}

/// What is declared, completed by what is measured. `None` until that is enough, and where the CPUs
/// do not divide evenly: Slurm would then put another number of CPUs in place of ours.
pub fn topology(declared: &Settings, measured: &Measured) -> Option<Topology> {
    let real = real(measured);
    let cpus = declared.cpus.or(measured.cpus)?;
    let sockets = declared.sockets.or(real.map(|real| real.sockets))?;
    let threads = (declared.threads.or(real.map(|real| real.threads))).unwrap_or(1);
    let with = |cores| Topology {
        sockets,
        cores,
        threads,
    };
    let each = share(cpus, sockets)?;
    let of_threads = share(each, threads).map(with);
    // A site may count only the cores as CPUs, so that no two tasks share one.
    match real {
        Some(real) if real == with(each) => Some(real),
        Some(_) => of_threads,
        None => of_threads.or(Some(with(each))),
    }
}

fn real(measured: &Measured) -> Option<Topology> {
    let (sockets, cores) = measured.sockets.zip(measured.cores)?;
    Some(Topology {
        sockets,
        cores: share(cores, sockets)?,
        threads: share(measured.cpus?, cores)?,
    })
}

fn share(total: u32, parts: u32) -> Option<u32> {
    (total > 0 && total.checked_rem(parts)? == 0).then(|| total / parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Declared CPUs, sockets and threads, and measured CPUs, sockets and cores. 0 is none.
    fn shape(declared: [u32; 3], measured: [u32; 3]) -> Option<[u32; 3]> {
        let given = |number| Some(number).filter(|&it| it > 0);
        let [cpus, sockets, threads] = declared.map(given);
        let declared = Settings {
            cpus,
            sockets,
            threads,
            ..Settings::default()
        };
        let [cpus, sockets, cores] = measured.map(given);
        let measured = Measured {
            cpus,
            sockets,
            cores,
            ..Measured::default()
        };
        topology(&declared, &measured).map(|it| [it.sockets, it.cores, it.threads])
    }

    #[test]
    fn what_is_not_declared_is_measured() {
        assert_eq!(shape([0; 3], [256, 2, 128]), Some([2, 64, 2]));
        assert_eq!(shape([128, 0, 0], [128, 2, 128]), Some([2, 64, 1]));
        assert_eq!(shape([128, 2, 2], [0; 3]), Some([2, 32, 2]));
        assert_eq!(shape([128, 2, 0], [0; 3]), Some([2, 64, 1]));
        assert_eq!(shape([128, 2, 0], [128, 2, 64]), Some([2, 32, 2]));
        assert_eq!(shape([128, 0, 0], [0; 3]), None);
        assert_eq!(shape([0, 2, 2], [0; 3]), None);
    }

    #[test]
    fn fewer_cpus_than_the_node_has_are_its_cores_or_a_part_of_them() {
        assert_eq!(shape([64, 0, 0], [128, 2, 64]), Some([2, 32, 2]));
        assert_eq!(shape([6, 2, 2], [0; 3]), Some([2, 3, 2]));
        assert_eq!(shape([120, 0, 0], [128, 2, 128]), Some([2, 60, 1]));
        assert_eq!(shape([127, 0, 0], [128, 2, 128]), None);
        assert_eq!(shape([126, 0, 0], [128, 2, 64]), None);
    }

    #[test]
    fn cores_of_two_kinds_have_no_topology() {
        assert_eq!(shape([0; 3], [24, 1, 16]), None);
    }
}
