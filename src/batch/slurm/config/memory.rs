//! The memory that a job gets if it asks for none. Without a default Slurm gives it a whole node's.

use super::groups::Group;

/// What each CPU of these nodes can have at once. `None` if that is not known yet, or one of the
/// lines of `settings` has the site's own default.
pub fn default_mib<'a>(
    groups: impl IntoIterator<Item = &'a Group<'a>>,
    settings: &[&String],
) -> Option<u64> {
    let tight = |line: &&String| Vec::from_iter(line.split('=').map(str::trim)).join("=");
    let settings = Vec::from_iter(settings.iter().map(tight));
    let values = |name: &'static str| {
        let words = settings.iter().flat_map(|line| line.split_whitespace());
        words.filter_map(move |word| {
            let (key, value) = word.split_once('=').unwrap_or((word, ""));
            key.eq_ignore_ascii_case(name).then_some(value)
        })
    };
    let mut own = values("DefMemPerCPU").chain(values("DefMemPerNode"));
    let shares = groups.into_iter().filter_map(|it| it.resources.mib_per_cpu);
    let least = shares.min().filter(|_| own.next().is_none())?;
    // Past this limit Slurm would give the job more CPUs. 0 is no limit.
    let limits = values("MaxMemPerCPU").filter_map(|mib| mib.parse().ok());
    Some(limits.filter(|&mib| mib > 0).fold(least, u64::min))
}
