//! A configuration as the shell script that applies it.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::{Action, Configuration, File, Kind, lines};
use crate::render::shell_word;

const FUNCTIONS: &str = concat!(
    include_str!("../../../templates/node/config/common.sh"),
    include_str!("../../../templates/node/config/files.sh"),
    include_str!("../../../templates/node/config/network.sh"),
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
    declarations: String,
    /// The contents of copies, by the SHA-256 that `declarations` has for them.
    copies: BTreeMap<String, Arc<[u8]>>,
}

impl Script {
    /// The shell. Only this costs as much as the copies are large.
    pub fn text(&self) -> String {
        let copy = |(sha256, bytes)| {
            let encoded = BASE64_STANDARD.encode(bytes);
            format!("print_{sha256}() {{ printf %s '{encoded}'; }}")
        };
        let (copies, declarations) = (lines(self.copies.iter().map(copy)), &self.declarations);
        format!(
            "#!/bin/sh\n# Applies one node's configuration.\n# shellcheck disable=SC1078,SC1079,SC2016,SC2089,SC2090,SC2317\n\
            set -u\n\n{FUNCTIONS}\n{copies}{declarations}CONFIG_DIGEST={}\napply_configuration\n",
            self.digest
        )
    }
}

impl Configuration {
    pub fn script(&self) -> Script {
        let declarations = self.declarations();
        let copy = |file: &File| Some((file.bytes.clone()?, file.text.clone()));
        let copies = self.files.values().filter_map(copy);
        Script {
            digest: short_hash(&declarations),
            declarations,
            copies: copies.map(|(bytes, sha256)| (sha256, bytes)).collect(),
        }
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
            let guard = |word| format!("lacks_trait {word} || ");
            format!(
                "\t{}manage {} {id} {} {} {} {} {} {} {}",
                String::from_iter(file.only_with.iter().map(guard)),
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

/// The name under which a node tracks a file. One that changes from whole to shared or to a folder, or
/// back, gets another, and so is first put back as it was found.
fn id(path: &str, file: &File) -> String {
    let shared = matches!(file.kind, Kind::Head | Kind::Tail);
    let end = if file.kind == Kind::Folder { "/" } else { "" };
    short_hash(&format!("{shared} {path}{end}"))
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
