//! `services.web` and `hooks`.

use std::net::SocketAddr;
use std::time::Duration;

use super::values::{duration, secret};
use crate::inventory::format::{Entry, Value};
use crate::inventory::report::Reporter;
use crate::inventory::{Hook, HookAction, Web};

const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

/// The web page's settings, or `None` if it is turned off.
pub fn web(services: &Value, report: &mut Reporter) -> Option<Web> {
    let usual = Web::default();
    let Some(web) = services.get("web") else {
        return Some(usual);
    };
    if web.as_text() == Some("false") {
        return None;
    }
    let address = web.parsed("address").unwrap_or(usual.listen.ip());
    let port = web.parsed("port").unwrap_or(usual.listen.port());
    match ["certificate", "key"].map(|key| web.get(key).is_some()) {
        [false, false] if !address.is_loopback() => report.error(
            web.span_of("address"),
            "beyond loopback the web page needs TLS, or its token would travel in the clear",
            "add `certificate` and `key`, or remove `address` and forward the port with `ssh -L`",
        ),
        [true, false] | [false, true] => report.error(
            web.span,
            "`certificate` and `key` go together",
            "give both, as in {certificate: web.pem, key: {file: web.key}}",
        ),
        _ => {}
    }
    Some(Web {
        listen: SocketAddr::new(address, port),
        host: web.parsed("host"),
        tls: web.parsed("certificate").zip(secret(web, "key")),
    })
}

pub fn hook(entry: &Entry, report: &mut Reporter) -> Option<Hook> {
    let value = &entry.value;
    let action = match (value.get("command"), value.get("url")) {
        (Some(command), None) => HookAction::Command(command.parse()?),
        (None, Some(url)) => match url.as_text()? {
            url if url.starts_with("http://") || url.starts_with("https://") => {
                HookAction::Url(url.to_owned())
            }
            _ => HookAction::SecretUrl(secret(value, "url")?),
        },
        _ => {
            report.error(
                entry.span,
                format!("the hook `{}` needs a `command` or a `url`", entry.key),
                "give exactly one of them; for both, write two hooks",
            );
            return None;
        }
    };
    Some(Hook {
        action,
        states: value.list("states"),
        timeout: duration(value, "timeout").unwrap_or(HOOK_TIMEOUT),
    })
}
