//! A Redfish service's log of hardware events.

use anyhow::Result;
use serde_json::Value;

use super::system::{Redfish, id, link, members};
use crate::hardware::reported::meaningful;

/// What vendors call the log, the most telling first. Their other logs list logins and the like.
const NAMES: [&str; 5] = ["iml", "sel", "eventlog", "platformlog", "log1"];

impl Redfish {
    pub(super) async fn newest_events(&self, count: usize) -> Result<Vec<String>> {
        let Some(log) = self.find_log().await? else {
            return Ok(Vec::new());
        };
        let log = self.service.get(&log).await?.body;
        let Some(path) = link(&log["Entries"]) else {
            return Ok(Vec::new());
        };
        let page = self.service.get(path).await?.body;
        let mut events = entries(&page);
        let total = page["Members@odata.count"].as_u64().unwrap_or_default() as usize;
        // Some list the newest first. The others have them on the last page.
        if total > events.len() && events.is_sorted_by_key(|(time, _)| time) {
            let last = format!("{path}?$skip={}", total.saturating_sub(count));
            events = entries(&self.service.get(&last).await?.body);
        }
        events.sort_by(|one, other| one.0.cmp(&other.0));
        let newest = events.split_off(events.len().saturating_sub(count));
        let line = |(time, text)| meaningful(&format!("{time} {text}"));
        Ok(newest.into_iter().filter_map(line).collect())
    }

    async fn find_log(&self) -> Result<Option<String>> {
        let system = self.system().await?.body;
        let manager = self.manager_of(&system).await?.map(|one| one.body);
        let mut logs = Vec::new();
        for owner in [system, manager.unwrap_or_default()] {
            if let Some(list) = self.follow(&owner["LogServices"]).await? {
                logs.extend(members(&list.body).map(str::to_owned));
            }
        }
        let named = |name: &&str| logs.iter().find(|path| id(path).eq_ignore_ascii_case(name));
        Ok(NAMES.iter().find_map(named).or(logs.first()).cloned())
    }
}

/// A page's events, each with its time as it is written, which sorts.
fn entries(page: &Value) -> Vec<(String, String)> {
    let entry = |entry: &Value| {
        let text = |key: &str| entry[key].as_str().unwrap_or_default();
        let said = format!("{} {}", text("Severity"), entry["Message"].as_str()?);
        Some((text("Created").to_owned(), said.trim().to_owned()))
    };
    let members = page["Members"].as_array().into_iter().flatten();
    members.filter_map(entry).collect()
}
