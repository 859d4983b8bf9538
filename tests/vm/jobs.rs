//! Batch jobs on a lab's `n01`.

use crate::rehearsal::{Kept, wait_until};

/// Fills 200 MiB of memory.
pub const GREEDY: &str = "dd if=/dev/zero of=/dev/null bs=200M count=1 iflag=fullblock";

/// The value of `key` in what `scontrol show` printed.
pub fn field<'a>(shown: &'a str, key: &str) -> &'a str {
    let value = |word: &'a str| word.strip_prefix(key)?.strip_prefix('=');
    let found = shown.split_whitespace().find_map(value);
    found.unwrap_or_else(|| panic!("no {key} in {shown}"))
}

pub struct Job<'a> {
    lab: &'a Kept,
    id: String,
}

impl<'a> Job<'a> {
    pub fn submit(lab: &'a Kept, options: &[&str], script: &str) -> Self {
        let sbatch = ["sbatch", "--parsable", "-wn01", "--chdir=/tmp", "--wrap"];
        let id = lab.run(&[&sbatch, &[script][..], options].concat());
        Self { lab, id }
    }

    /// A job that has started, and runs until [`Self::release`].
    pub fn held(lab: &'a Kept, options: &[&str]) -> Self {
        let script = "touch held-$SLURM_JOB_ID; while [ -e held-$SLURM_JOB_ID ]; do sleep 2; done";
        let job = Self::submit(lab, options, script);
        wait_until("the job has started", || {
            let state = job.get("JobState");
            assert!(["PENDING", "RUNNING"].contains(&&*state), "{state}");
            let look = format!("test -e /tmp/held-{}", job.id);
            lab.attempt(&["ssh", "n01", &look]).status.success()
        });
        job
    }

    /// Lets a held job end, and returns its last state. Fails if it has not run until now.
    pub fn release(&self) -> String {
        assert_eq!(self.get("JobState"), "RUNNING");
        self.lab.on_node(&format!("rm /tmp/held-{}", self.id));
        self.end()
    }

    pub fn get(&self, key: &str) -> String {
        let shown = self.lab.run(&["scontrol", "show", "job", &self.id]);
        field(&shown, key).to_owned()
    }

    /// Waits for its end, and returns its last state.
    pub fn end(&self) -> String {
        wait_until("the job has ended", || {
            !["PENDING", "RUNNING", "COMPLETING"].contains(&&*self.get("JobState"))
        });
        self.get("JobState")
    }
}

/// The same job ends well with enough memory, and is killed with too little.
pub fn memory_limit_holds(lab: &Kept) {
    assert_eq!(Job::submit(lab, &["--mem=300"], GREEDY).end(), "COMPLETED");
    let greedy = Job::submit(lab, &["--mem=100"], GREEDY);
    assert_eq!(greedy.end(), "OUT_OF_MEMORY");
}
