//! `pbsnodes`. A change exits 0 even if the server refuses it.

use super::server::{Reply, Server, UNAUTHORIZED, UNKNOWN_NODE, flag, options};

const NOTE_LIMIT: usize = 256;

impl Server {
    pub(super) fn pbsnodes(&mut self, words: &[&str]) -> Reply {
        let (flags, names) = options(words, "sN");
        if let Some(failure) = self.unreachable("pbsnodes", flag(&flags, 's')) {
            return failure;
        }
        let mark = ['o', 'c', 'r']
            .into_iter()
            .find(|&letter| flag(&flags, letter).is_some());
        let note = flag(&flags, 'N');
        if note.is_some_and(|note| note.len() > NOTE_LIMIT || note.contains('\n')) {
            return Reply::failure(1, "pbsnodes: a note is one line of at most 256 characters");
        }
        if mark.is_some() || note.is_some() {
            return self.mark(&names, mark, note);
        }
        if self.nodes.is_empty() {
            return Reply::failure(2, "pbsnodes: No nodes found");
        }
        let all = Vec::from_iter(self.nodes.keys().map(String::as_str));
        let (xml, brief) = (flag(&flags, 'x').is_some(), flag(&flags, 'l').is_some());
        let mut text = String::new();
        for name in if names.is_empty() { all } else { names } {
            let Some(fields) = self.node_fields(name) else {
                return Reply::failure(1, &format!("pbsnodes: {UNKNOWN_NODE}"));
            };
            let node = &self.nodes[name];
            if xml {
                // Nothing is escaped.
                let elements = fields
                    .iter()
                    .map(|(key, value)| format!("<{key}>{value}</{key}>"));
                text += &format!(
                    "<Node><name>{name}</name>{}</Node>",
                    String::from_iter(elements)
                );
            } else if !brief {
                let lines = fields
                    .iter()
                    .map(|(key, value)| format!("     {key} = {value}\n"));
                text += &format!("{name}\n{}\n", String::from_iter(lines));
            } else if node.down || node.offline {
                text += &format!("{name:20.20} {}\n", fields[0].1);
            }
        }
        self.hear_moms();
        Reply::printing(if xml {
            format!("<Data>{text}</Data>\n")
        } else {
            text
        })
    }

    fn mark(&mut self, names: &[&str], mark: Option<char>, note: Option<&str>) -> Reply {
        let mut reply = Reply::default();
        for name in names {
            let Some(node) = self.nodes.get_mut(*name).filter(|_| self.authorized) else {
                let why = if self.authorized {
                    UNKNOWN_NODE
                } else {
                    UNAUTHORIZED
                };
                reply.stderr += &format!("Error marking node {name} - {why}\n");
                continue;
            };
            if let Some(note) = note {
                node.note = (!["", "n"].contains(&note)).then(|| note.to_owned());
            }
            match mark {
                Some('o') => node.offline = true,
                Some('c') => node.offline = false,
                Some(_) => (node.offline, node.down) = (false, true),
                None => {}
            }
        }
        reply
    }

    /// The state comes first, and what is unset is left out.
    pub(super) fn node_fields(&self, name: &str) -> Option<Vec<(&'static str, String)>> {
        let node = self.nodes.get(name)?;
        let jobs = self.jobs_on(name).enumerate();
        let jobs =
            Vec::from_iter(jobs.map(|(cpu, number)| format!("{cpu}/{number}.{}", self.name)));
        let states = [
            ("down", node.down),
            ("offline", node.offline),
            ("job-exclusive", jobs.len() >= node.np),
        ];
        let states = Vec::from_iter(
            states
                .into_iter()
                .filter(|state| state.1)
                .map(|state| state.0),
        );
        let state = if states.is_empty() {
            "free".into()
        } else {
            states.join(",")
        };
        // The MOM's own view, which is not the server's.
        let status = format!(
            "opsys=linux,uname=Linux {name} 2.6.31.5 #1 SMP ppc64,ncpus={},state=free,jobs=,varattr=",
            node.np
        );
        let fields = [
            ("state", state),
            ("np", node.np.to_string()),
            ("properties", node.properties.join(",")),
            ("ntype", "cluster".into()),
            ("jobs", jobs.join(", ")),
            ("status", if node.down { String::new() } else { status }),
            ("note", node.note.clone().unwrap_or_default()),
            ("gpus", node.gpus.to_string()),
        ];
        Some(
            fields
                .into_iter()
                .filter(|field| !field.1.is_empty())
                .collect(),
        )
    }
}
