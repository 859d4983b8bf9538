//! `pbsnodes`. A change exits 0 even if the server refuses it.

use super::server::{Node, Reply, Request, Server, UNAUTHORIZED, UNKNOWN_NODE};

const NOTE_LIMIT: usize = 256;

impl Server {
    pub fn pbsnodes(&mut self, request: &Request) -> Reply {
        if request.flag('a').is_none() {
            return self.mark(request);
        }
        if self.nodes.is_empty() {
            return Reply::failure(1, "pbsnodes: Server has no node list");
        }
        let text = String::from_iter(self.nodes.iter().map(|(name, it)| self.listing(name, it)));
        for (name, node) in &mut self.nodes {
            node.down &= self.moms.get(name) != Some(&true);
            node.offline &= node.listings_to_wait != 1;
            node.listings_to_wait = node.listings_to_wait.saturating_sub(1);
        }
        Reply::printing(text)
    }

    fn mark(&mut self, request: &Request) -> Reply {
        let mut reply = Reply::default();
        let note = request.flag('N');
        for name in &request.operands {
            let why = match self.nodes.get_mut(*name) {
                _ if !request.is_manager => UNAUTHORIZED,
                // 6.1 takes a longer one.
                _ if note.is_some_and(|note| note.len() > NOTE_LIMIT) => "Illegal value for  note",
                None => UNKNOWN_NODE,
                Some(node) => {
                    if let Some(note) = note {
                        node.note = (!note.is_empty()).then(|| note.to_owned());
                    }
                    match "ocr".chars().find(|it| request.flag(*it).is_some()) {
                        Some('o') => node.offline = true,
                        Some('c') => node.offline = false,
                        Some(_) => (node.offline, node.down) = (false, true),
                        None => {}
                    }
                    continue;
                }
            };
            reply.stderr += &format!("Error marking node {name} - {why}\n");
        }
        reply
    }

    /// What is unset is left out.
    fn listing(&self, name: &str, node: &Node) -> String {
        let jobs = self.jobs_on(name).enumerate();
        let jobs = Vec::from_iter(jobs.map(|(cpu, number)| format!("{cpu}/{}", self.id(number))));
        let states = [
            ("down", node.down),
            ("offline", node.offline),
            ("job-exclusive", jobs.len() >= node.np),
        ];
        let mut states = Vec::from_iter(states.iter().filter(|it| it.1).map(|it| it.0));
        states.extend(states.is_empty().then_some("free"));
        let fields = [
            ("state", states.join(",")),
            ("np", node.np.to_string()),
            ("properties", node.properties.join(",")),
            ("jobs", jobs.join(", ")),
            ("status", if node.down { "" } else { "opsys=linux" }.into()),
            ("note", node.note.clone().unwrap_or_default()),
        ];
        let set = fields.iter().filter(|field| !field.1.is_empty());
        let lines = set.map(|(key, value)| format!("     {key} = {value}\n"));
        format!("{name}\n{}\n", String::from_iter(lines))
    }
}
