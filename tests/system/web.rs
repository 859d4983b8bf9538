//! The web page in Chromium, the API by curl, metrics in Prometheus, and hooks.

mod api;
mod browser;
mod hooks;
mod page;
mod serving;
mod squatter;

use std::process::Command;

use serde_json::Value;
use testkit::head::{Head, SITE};
use testkit::simulators::blade::{Blade, GOOD_REPORT};
use testkit::succeed;

/// A check's output that would run or draw something, if it were taken for markup or shell.
const MARKUP: &str = "<img src=x onerror=alert(1)> $(touch pwned) <!channel>";

/// It never ends, since the simulated blade does not reboot.
const ROLLOUT: &str = "rollout start n01 --method reboot --yes";

#[track_caller]
fn has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

/// `SITE`, and racks of six chassis of 14 blades. Past the third they are unmanaged, which spares
/// `apply` from rendering their files.
fn site_with_racks(racks: u32) -> String {
    let racks = format!(
        r#"racks:
  - rack: 1-{racks}
    chassis:
      - chassis: 1-6
        name: "r{{rack}}c{{chassis}}"
        blades:
          - slot: 1-14
            name: "r{{rack}}c{{chassis}}b{{slot:02}}"
            address: "192.0.{{rack+10}}.{{chassis*20+slot}}"
            mac: "02:00:01:{{rack:02x}}:{{chassis:02x}}:{{slot:02x}}"
overrides:
  "r[1-3]c[1-6]b[01-14]": {{profile: compute}}
  r1c1b03: {{absent: true}}"#
    );
    (SITE.replace("192.0.2.0/24", "192.0.0.0/16")).replace("overrides:", &racks)
}

/// Makes `n01` ready and `n03` unhealthy, and returns their keys.
fn bring_up_two(head: &Head) -> [String; 2] {
    head.run("install n01 --yes");
    let failing = GOOD_REPORT.replace("scratch 0", &format!("scratch 1 {MARKUP}"));
    [(1, GOOD_REPORT), (3, &failing)].map(|(number, report)| {
        let blade = Blade::new(&head.nodes, number);
        let key = blade.install();
        blade.report_in(&key, "boot-1", report);
        key
    })
}

/// A tool on the head that has run `provision web --json`.
struct Client<'a> {
    head: &'a Head,
    url: String,
    token: String,
}

impl<'a> Client<'a> {
    fn new(head: &'a Head) -> Self {
        let web: Value = serde_json::from_str(&head.run("web --json")).unwrap();
        let [url, token] = ["url", "token"].map(|key| web[key].as_str().unwrap().to_owned());
        Self { head, url, token }
    }

    fn curl(&self, path: &str) -> Command {
        let mut curl = curl(&format!("{}{path}", self.url));
        curl.args(["--oauth2-bearer", &self.token]);
        curl
    }

    fn get(&self, path: &str) -> (u16, String) {
        self.head.network.run(|| answer(&mut self.curl(path)))
    }

    fn json(&self, path: &str) -> Value {
        let (status, text) = self.get(&format!("/api/v1/{path}"));
        assert_eq!(status, 200, "{path}: {text}");
        serde_json::from_str(&text).unwrap()
    }
}

fn curl(url: &str) -> Command {
    let mut curl = Command::new("curl");
    curl.args(["-sSgN", "--noproxy", "*", "--max-time", "300", url]);
    curl
}

fn answer(curl: &mut Command) -> (u16, String) {
    let text = succeed(curl.args(["--write-out", "%{http_code}"]));
    let (body, status) = text.split_at(text.len() - 3);
    (status.parse().unwrap(), body.to_owned())
}
