//! Which of Slurm's versions talk to each other, and which packages carry a version.

use super::Mismatch;

/// The releases before they became six-monthly, by year and month.
const IRREGULAR: [(u32, u32); 14] = [
    (14, 3),
    (14, 11),
    (15, 8),
    (16, 5),
    (17, 2),
    (17, 11),
    (18, 8),
    (19, 5),
    (20, 2),
    (20, 11),
    (21, 8),
    (22, 5),
    (23, 2),
    (23, 11),
];
/// The first controller that takes three older releases, and not two.
const LONGER_SUPPORT: (u32, u32) = (24, 11);

/// The year and month in a version such as `22.05.8` or `1:23.11.6-310.ohpc.1`.
fn release(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version
        .rsplit(':')
        .next()?
        .split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// How many releases came before this one. `None` if Slurm has no such release.
fn position(release: (u32, u32)) -> Option<usize> {
    match release {
        (year @ 24..100, month @ (5 | 11)) => {
            Some(IRREGULAR.len() + (year as usize - 24) * 2 + usize::from(month == 11))
        }
        _ => IRREGULAR.iter().position(|known| *known == release),
    }
}

/// Why a node's Slurm cannot talk to the controller's. `None` also if either is no known release.
pub fn mismatch(node: &str, controller: &str) -> Option<Mismatch> {
    let controller = release(controller)?;
    let releases = if controller < LONGER_SUPPORT { 2 } else { 3 };
    match position(controller)?.checked_sub(position(release(node)?)?) {
        None => Some(Mismatch::TooNew),
        Some(behind) => (behind > releases).then_some(Mismatch::TooOld { releases }),
    }
}

/// Whether `name` is slurmd's package in any packaging.
pub fn is_daemon_package(name: &str) -> bool {
    name.split('-').any(|word| word == "slurmd")
}

/// Whether `name` is the package of `sbatch` in any packaging.
pub fn is_client_package(name: &str) -> bool {
    ["slurm", "slurm-client", "slurm-ohpc", "slurm-smd-client"].contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_takes_its_own_release_and_two_or_three_before() {
        for (controller, too_old, oldest, too_new) in [
            ("22.05.8", "20.02.7", "20.11.9", "23.02.0"),
            ("23.02.7", "20.11.9", "21.08.5", "23.11.0"),
            ("23.11.10", "21.08.8", "22.05.0", "24.05.0"),
            ("24.05.4", "22.05.11", "23.02.0", "24.11.0"),
            ("24.11.5", "22.05.8", "23.02.0", "25.05.0"),
            ("26.05.5", "24.05.8", "24.11.0", "26.11.0"),
        ] {
            let judge = |node| mismatch(node, controller);
            assert!(matches!(judge(too_old), Some(Mismatch::TooOld { .. })));
            assert_eq!([judge(oldest), judge(controller)], [None; 2]);
            assert_eq!(judge(too_new), Some(Mismatch::TooNew));
        }
    }

    #[test]
    fn any_packagings_version_is_read_and_nothing_else() {
        for version in ["24.11.5-4+deb13u1", "1:24.11.5-1.el9", "24.11-310.ohpc.1"] {
            assert_eq!(mismatch(version, "22.05.8"), Some(Mismatch::TooNew));
        }
        assert_eq!(mismatch("22.05.11", "22.05.8"), None);
        for other in ["", "0.4.3-2", "3.2", "24.7", "99999999999.05"] {
            assert_eq!(mismatch(other, "22.05.8"), None);
        }
        assert!(is_daemon_package("slurm-slurmd-ohpc") && !is_daemon_package("slurm-slurmdbd"));
    }
}
