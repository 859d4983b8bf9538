//! The rule for logins, in real PAM with the real pam_slurm_adopt.

use testkit::Machine;
use testkit::head::{Head, SITE};

#[test]
fn a_user_without_a_job_is_kept_off_compute_nodes_and_root_is_not() {
    let site = SITE.replace("n03: {boot: memory}", "n03: {role: login}");
    let head = Head::stopped(&format!(
        "{site}batch: {{type: slurm, manage: all, login: own-job}}\n"
    ));
    assert!(!head.run("render n03").contains("/etc/pam.d/sshd"));
    assert!(head.run("render n01 config").contains("libpam-slurm-adopt"));

    let usual = "account required pam_permit.so\n";
    let rules = head.run("render n01 /etc/pam.d/sshd") + usual;
    let conf = head.run("render --batch slurm.conf");
    let files = [
        ("pam.d/sshd", &*rules),
        ("pam.d/usual", usual),
        ("slurm/slurm.conf", &*conf),
    ];
    let node = Machine::start(&head.nodes, &files);
    node.run("mkdir -p /var/lib/slurm/slurmd; pamtester usual nobody acct_mgmt");
    node.run("pamtester sshd root acct_mgmt");
    let answer = node.run("! pamtester sshd nobody acct_mgmt 2>&1");
    assert!(answer.contains("No Slurm jobs found"), "{answer}");
    node.run("sed -i s/pam_slurm_adopt/pam_not_installed/ /etc/pam.d/sshd");
    node.run("! pamtester sshd nobody acct_mgmt && pamtester sshd root acct_mgmt");
}
