//! What an admin set with `scontrol`, in each version's own words for it.

use super::lab::Lab;

/// Changes of a partition, each with the first release that takes it.
const CHANGES: [(&str, (u8, u8)); 3] = [
    (
        "AllocNodes=head AllowGroups=root DenyAccounts=x DisableRootJobs=YES Hidden=YES \
         DefaultTime=5 MaxTime=10 GraceTime=7 OverTimeLimit=3 MinNodes=1 MaxNodes=2 \
         DefMemPerCPU=10 MaxMemPerNode=20 MaxCPUsPerNode=1 JobDefaults=DefCpuPerGPU=2 \
         PriorityJobFactor=3 PriorityTier=4 LLN=YES ReqResv=YES RootOnly=YES CpuBind=core \
         TRESBillingWeights=CPU=2.0,Mem=0.5G ExclusiveUser=YES OverSubscribe=FORCE:2",
        (22, 5),
    ),
    ("OverSubscribe=EXCLUSIVE", (22, 5)),
    (
        "MaxCPUsPerSocket=1 PowerDownOnIdle=YES ExclusiveTopo=YES",
        (24, 5),
    ),
];

#[test]
fn every_setting_of_a_partition_outlives_a_load() {
    let mut lab = Lab::new();
    lab.batch.settings = [
        "SuspendTime=600",
        "SuspendProgram=/bin/true",
        "ResumeProgram=/bin/true",
    ]
    .map(String::from)
    .into();
    lab.install().unwrap();
    let shown = |lab: &Lab| lab.slurm.run(&["scontrol", "--all", "show", "partition"]);
    let release = lab.slurm.version.release();
    for (round, (change, _)) in CHANGES.iter().filter(|it| it.1 <= release).enumerate() {
        let untouched = shown(&lab);
        let update = format!("scontrol update PartitionName=main {change}");
        lab.slurm.run(&Vec::from_iter(update.split(' ')));
        let before = shown(&lab);
        assert_ne!(before, untouched, "{change}");
        lab.settings.features = vec![format!("round{round}")];
        assert!(lab.install().unwrap());
        assert_eq!(shown(&lab), before, "{change}");
    }
}
