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
    flags: "enabled started from_route_only acl_user_enable acl_group_enable acl_group_sloppy \
        acl_logic_or",
    numbers: "Priority max_running kill_delay",
    lists: "acl_users acl_groups route_destinations",
    texts: "queue_type",
};

pub const SERVER: Names = Names {
    flags: "scheduling query_other_jobs",
    numbers: "keep_completed scheduler_iteration",
    lists: "managers submit_hosts",
    texts: "default_queue mail_from",
};

const LIMITS: &str = "resources_min resources_max resources_default";
const RESOURCES: &str = "walltime cput nodect nodes neednodes mem vmem";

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
            "walltime" | "cput" => seconds(value).map(clock),
            "mem" | "vmem" => Some(format!("{}b", lower.trim_end_matches('b'))),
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

pub fn clock(seconds: u64) -> String {
    format!(
        "{:02}:{:02}:{:02}",
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60
    )
}

pub fn value<'a>(attributes: &'a Attributes, name: &str) -> Option<&'a str> {
    attributes.get(name).map(|values| values[0].as_str())
}

pub fn is_on(attributes: &Attributes, name: &str) -> bool {
    value(attributes, name) == Some("True")
}

/// As `print` shows them, with a line for each item of a list.
pub fn directives(object: &str, attributes: &Attributes) -> String {
    let mut text = String::new();
    for (name, values) in attributes {
        for (index, value) in values.iter().enumerate() {
            let operator = if index == 0 { "=" } else { "+=" };
            text += &format!("set {object} {name} {operator} {value}\n");
        }
    }
    text
}
