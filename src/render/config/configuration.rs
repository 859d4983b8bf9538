//! The files, services and folders of one node.

use std::collections::BTreeMap;

use super::{Action, File, Kind};

/// All that we set up on one node.
#[derive(Default)]
pub struct Configuration {
    /// Its files, by path.
    pub files: BTreeMap<String, File>,
    /// For each service whether it runs, and the package without which it is left alone.
    pub(super) services: BTreeMap<String, (bool, Option<&'static str>)>,
    /// The mode of each folder.
    pub(super) folders: BTreeMap<String, &'static str>,
    /// The variables that the script reads.
    pub(super) values: BTreeMap<&'static str, String>,
}

impl Configuration {
    /// Adds a file, in place of any other at that path.
    pub(super) fn add(&mut self, path: impl Into<String>, mut file: File) {
        let path = path.into();
        let units = ["/etc/systemd/system/", "/etc/fstab"];
        if self.values["INIT"] == "systemd"
            && file.kind != Kind::Folder
            && units.iter().any(|start| path.starts_with(start))
        {
            file = file.then(Action::Units);
        }
        self.files.insert(path, file);
    }

    /// Turns a service on, if the node has its package.
    pub(super) fn run(&mut self, service: &str, package: &'static str) {
        self.services.insert(service.into(), (true, Some(package)));
    }

    /// Turns a service on, if the node has its unit.
    pub(super) fn run_if_present(&mut self, service: &str) {
        self.run(service, "+unit");
    }

    /// Sets one of the script's variables.
    pub(super) fn set(&mut self, name: &'static str, value: impl Into<String>) {
        self.values.insert(name, value.into());
    }
}
