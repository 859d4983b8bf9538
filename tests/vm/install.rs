use crate::rehearsal::{SMALL, rehearse, turn};

#[test]
fn two_blank_blades_are_installed_and_run_a_slurm_job() {
    let _turn = turn();
    let output = rehearse(SMALL.as_ref()).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{printed}");
    let (status, job) = printed.split_once("$ srun -N2 hostname\n").unwrap();
    assert!(
        status.contains("ready") && status.contains("idle"),
        "{status}"
    );
    let mut names: Vec<_> = job.lines().collect();
    names.sort();
    assert_eq!(names, ["n01", "n02"]);
}
