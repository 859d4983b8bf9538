use crate::rehearsal::{Kept, SMALL, rehearse};

#[test]
fn two_blank_blades_are_installed_run_a_slurm_job_and_apt_install_through_the_head() {
    let output = tempfile::NamedTempFile::new().unwrap();
    let lab = Kept::of(rehearse(SMALL.as_ref()).stdout(output.reopen().unwrap()));
    let printed = std::fs::read_to_string(&output).unwrap();
    let (status, job) = printed.split_once("$ srun -N2 hostname\n").unwrap();
    assert!(
        status.contains("ready") && status.contains("idle"),
        "{status}"
    );
    let mut names: Vec<_> = job.lines().collect();
    names.sort();
    assert_eq!(names, ["n01", "n02"]);

    let apt = lab.on_node("apt-get update && apt-get install --yes hello && hello");
    assert!(apt.contains("http://10.10.0.1/mirror/debian"), "{apt}");
    assert!(apt.ends_with("Hello, world!"), "{apt}");
}
