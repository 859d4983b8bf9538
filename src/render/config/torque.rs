//! What makes a node's MOM join its server.

use super::{Action, Configuration, File, Kind, Source, lines};
use crate::inventory::TORQUE_PORT;

/// `templates/node/config/torque.sh` changes this to where the node's package has it.
const HOME: &str = "/var/spool/torque";

pub fn add(config: &mut Configuration, source: &Source) {
    let batch = source.variables.batch.as_ref();
    let Some(batch) = batch.filter(|batch| batch.kind == "torque") else {
        return;
    };
    let server = match batch.port {
        TORQUE_PORT => batch.server.clone(),
        port => format!("{}:{port}", batch.server),
    };
    // Without these, the MOM returns a job's output by scp, for which the user needs a key.
    let mounts = source.node.settings.config.mounts.iter();
    let shared = mounts.filter(|(_, mount)| mount.is_remote());
    let copies = shared.map(|(point, _)| format!("$usecp *:{point} {point}"));
    // 2.5 looks the server up with its port, and would then refuse its jobs.
    let trust = (batch.port != TORQUE_PORT).then(|| format!("$pbsclient {}", batch.server));
    let settings = format!(
        "$pbsserver {server}\n{}",
        lines(trust.into_iter().chain(copies))
    );
    for (name, file) in [
        ("server_name", File::new(lines([server]))),
        ("mom_priv/config", File::of_kind(Kind::Head, settings)),
    ] {
        // A restart of the MOM can end its jobs.
        config.add(
            format!("{HOME}/{name}"),
            file.then(Action::Reboot("pbs_mom".into())),
        );
    }
    config.set("NEEDS_MOM", "yes");
    config.run("pbs_mom", "torque-mom");
}
