//! The attributes of queues and of the server, which come back in Torque's own spelling.

use std::collections::BTreeMap;

use super::server::BAD_VALUE;

/// Only a list has several values.
pub type Attributes = BTreeMap<String, Vec<String>>;

pub const UNDEFINED: &str = "Undefined attribute";

/// The names of one object's attributes, by type.
pub struct Names {
    flags: &'static str,
    numbers: &'static str,
    lists: &'static str,
    texts: &'static str,
}

pub const QUEUE: Names = Names {
    flags: "enabled started from_route_only acl_host_enable acl_user_enable acl_group_enable \
        acl_group_sloppy acl_logic_or route_held_jobs route_waiting_jobs",
    numbers: "Priority max_queuable max_user_queuable max_running max_user_run max_group_run \
        kill_delay keep_completed route_retry_time route_lifetime",
    lists: "acl_hosts acl_users acl_groups route_destinations disallowed_types",
    texts: "queue_type",
};

pub const SERVER: Names = Names {
    flags: "scheduling query_other_jobs acl_host_enable acl_user_enable acl_logic_or \
        acl_group_sloppy node_pack mom_job_sync allow_node_submit auto_node_np poll_jobs",
    numbers: "log_events log_level scheduler_iteration node_check_rate node_ping_rate tcp_timeout \
        job_stat_rate kill_delay keep_completed max_running max_user_run max_group_run",
    lists: "acl_hosts acl_users acl_roots managers operators submit_hosts",
    texts: "default_queue default_node mail_from mail_domain comment server_name",
};

const LIMITS: &str = "resources_min resources_max resources_default resources_available";
const RESOURCES: &str = "walltime cput pcput nodect nodes neednodes ncpus procct procs mem pmem \
    vmem pvmem file nice arch";

fn among(names: &'static str, name: &str) -> Option<&'static str> {
    let mut names = names.split_whitespace();
    names.find(|known| known.eq_ignore_ascii_case(name))
}

impl Names {
    pub fn spelling(&self, name: &str) -> Result<String, &'static str> {
        if let Some((limit, resource)) = name.split_once('.') {
            let limit = among(LIMITS, limit).ok_or(UNDEFINED)?;
            let resource = among(RESOURCES, resource).ok_or("Unknown resource type")?;
            return Ok(format!("{limit}.{resource}"));
        }
        let kinds = [self.flags, self.numbers, self.lists, self.texts];
        let known = kinds.into_iter().find_map(|names| among(names, name));
        known.map(String::from).ok_or(UNDEFINED)
    }

    pub fn set(
        &self,
        attributes: &mut Attributes,
        name: &str,
        operator: &str,
        value: &str,
    ) -> Result<(), &'static str> {
        let name = self.spelling(name)?;
        if among(self.lists, &name).is_some() {
            let list = attributes.entry(name.clone()).or_default();
            edit_list(list, operator, value);
            if list.is_empty() {
                attributes.remove(&name);
            }
            return Ok(());
        }
        let lower = value.to_lowercase();
        let value = match name.rsplit('.').next().unwrap() {
            _ if operator != "=" || value.is_empty() => None,
            "walltime" | "cput" | "pcput" => seconds(value).map(clock),
            "queue_type" if "execution".starts_with(&lower) => Some("Execution".into()),
            "queue_type" => "route".starts_with(&lower).then(|| "Route".into()),
            _ if among(self.flags, &name).is_some() => match &*lower {
                "true" | "t" | "y" | "1" => Some("True".into()),
                "false" | "f" | "n" | "0" => Some("False".into()),
                _ => None,
            },
            last if last == "nodect" || among(self.numbers, &name).is_some() => {
                value.parse::<i64>().ok().map(|number| number.to_string())
            }
            _ => Some(value.to_owned()),
        };
        attributes.insert(name, vec![value.ok_or(BAD_VALUE)?]);
        Ok(())
    }
}

pub fn edit_list(list: &mut Vec<String>, operator: &str, value: &str) {
    if operator == "=" {
        list.clear();
    }
    for item in value
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
    {
        list.retain(|old| old != item);
        if operator != "-=" {
            list.push(item.to_owned());
        }
    }
}

/// Reads `[[HH:]MM:]SS`.
pub fn seconds(text: &str) -> Option<u64> {
    let mut parts = text.split(':');
    let total = parts
        .by_ref()
        .take(3)
        .try_fold(0, |sum, part| Some(sum * 60 + part.parse::<u64>().ok()?));
    total.filter(|_| parts.next().is_none())
}

fn clock(seconds: u64) -> String {
    format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

/// As `print` shows them: the type first, the switches last, and a line for each item of a list.
pub fn directives(object: &str, attributes: &Attributes) -> String {
    let mut sorted = Vec::from_iter(attributes);
    sorted.sort_by_key(|(name, _)| {
        (
            *name != "queue_type",
            ["enabled", "started"].contains(&name.as_str()),
        )
    });
    let mut text = String::new();
    for (name, values) in sorted {
        for (index, value) in values.iter().enumerate() {
            let operator = if index == 0 { "=" } else { "+=" };
            let quote = if value.contains([' ', ',', '#']) {
                "\""
            } else {
                ""
            };
            text += &format!("set {object} {name} {operator} {quote}{value}{quote}\n");
        }
    }
    text
}
