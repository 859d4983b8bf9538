//! A configuration as the shell script that applies it.

use sha2::{Digest, Sha256};

use super::{Action, Configuration, File, Kind, lines};
use crate::render::shell_word;

const FUNCTIONS: &str = concat!(
    include_str!("../../../templates/node/config/common.sh"),
    include_str!("../../../templates/node/config/files.sh"),
    include_str!("../../../templates/node/config/validate.sh"),
    include_str!("../../../templates/node/config/last-good.sh"),
    include_str!("../../../templates/node/config/actions.sh"),
    include_str!("../../../templates/node/low-ports.sh"),
    include_str!("../../../templates/node/config/torque.sh"),
    include_str!("../../../templates/node/config/slurm.sh"),
);

/// The script that applies a configuration, and the digest by which a node says which it has.
pub struct Script {
    pub digest: String,
    pub text: String,
}

impl Configuration {
    pub fn script(&self) -> Script {
        let declarations = self.declarations();
        let digest = short_hash(&declarations);
        let text = format!(
            "#!/bin/sh\n# Applies one node's configuration.\n# shellcheck disable=SC1078,SC1079,SC2016,SC2089,SC2090,SC2317\n\
            set -u\n\n{FUNCTIONS}\n{declarations}CONFIG_DIGEST={digest}\napply_configuration\n"
        );
        Script { digest, text }
    }

    fn declarations(&self) -> String {
        let ids = Vec::from_iter(self.files.iter().map(|(path, file)| id(path, file)));
        let names = Vec::from_iter(self.services.keys().map(String::as_str));
        let lists = [
            ("FILE_IDS", ids.join(" ")),
            ("SERVICE_NAMES", names.join(" ")),
        ];
        let values = self
            .values
            .iter()
            .chain(lists.iter().map(|(name, list)| (name, list)));
        let values = values.map(|(name, value)| format!("{name}={}", shell_word(value)));
        let files = self.files.iter().zip(&ids).map(|((path, file), id)| {
            format!(
                "\tmanage {} {id} {} {} {} {} {} {} {}",
                file.kind.name(),
                shell_word(path),
                file.mode,
                file.user,
                file.group,
                joined(&file.if_new),
                joined(&file.if_changed),
                shell_word(&file.text)
            )
        });
        let folders = (self.folders.iter()).map(|(path, mode)| format!("\tfolder {path} {mode}"));
        let services = self.services.iter().map(|(name, (runs, package))| {
            let wanted = if *runs { "on" } else { "off" };
            format!(
                "\tmanage_service {name} {wanted} {}",
                package.unwrap_or("-")
            )
        });
        let function = |name, body| format!("declare_{name}() {{\n\t:\n{body}}}\n");
        lines(values)
            + &function("files", lines(files))
            + &function("folders", lines(folders))
            + &function("services", lines(services))
    }
}

/// The name under which a node tracks a file. One that changes from whole to shared, or back, gets
/// another, and so is first put back as it was found.
fn id(path: &str, file: &File) -> String {
    let shared = matches!(file.kind, Kind::Head | Kind::Tail);
    short_hash(&format!("{shared} {path}"))
}

fn joined(actions: &[Action]) -> String {
    match actions {
        [] => "-".into(),
        _ => Vec::from_iter(actions.iter().map(Action::to_string)).join(","),
    }
}

pub(super) fn short_hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..8])
}
