//! Headless Chromium, driven through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Background, Netns, eventually};

const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --no-proxy-server \
    --disable-dev-shm-usage --window-size=1400,900";

pub struct Browser {
    process: Background,
    commands: ChildStdin,
    answers: BufReader<ChildStdout>,
    sent: u64,
    session: Option<Value>,
    /// Exceptions, and breaches of the page's policy.
    pub faults: Vec<Value>,
    /// Requests that failed, which a page may or may not get over.
    failed_requests: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    pub fn start(network: &Netns) -> Self {
        // Chromium drops its requests when an address changes, as a new link's IPv6 one soon does.
        eventually("the addresses are settled", || {
            let unsettled = network.ip("address show tentative");
            unsettled.is_empty().then_some(())
        });
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        // It wants its pipes as descriptors 3 and 4.
        let script = r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
        command.args(["-c", script, "sh"]);
        command.args(FLAGS.split_whitespace());
        command.args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        command.env("HOME", profile.path()).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = network.run(|| Background::start(&mut command));
        let mut browser = Self {
            commands: process.0.stdin.take().unwrap(),
            answers: BufReader::new(process.0.stdout.take().unwrap()),
            process,
            sent: 0,
            session: None,
            faults: Vec::new(),
            failed_requests: Vec::new(),
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let tab = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", tab)["sessionId"].take());
        for domain in ["Runtime", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call(
            "Emulation.setFocusEmulationEnabled",
            json!({"enabled": true}),
        );
        browser
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.sent += 1;
        let mut call = json!({"id": self.sent, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            call["sessionId"] = session.clone();
        }
        (self.commands.write_all(format!("{call}\0").as_bytes())).expect("is chromium installed?");
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            bytes.pop().expect("chromium has ended; is it installed?");
            let mut message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.sent {
                return message["result"].take();
            }
            let entry = &message["params"]["entry"];
            if entry["source"] == "network" {
                (self.failed_requests).push(format!("{} {}", entry["url"], entry["text"]));
            }
            if message["method"] == "Runtime.exceptionThrown" || entry["source"] == "security" {
                self.faults.push(message);
            }
        }
    }

    pub fn open(&mut self, url: &str) {
        let opened = self.call("Page.navigate", json!({"url": url.trim()}));
        assert!(opened["errorText"].is_null(), "{opened}");
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        let asked = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        self.call("Runtime.evaluate", asked)["result"]["value"].take()
    }

    pub fn wait_until(&mut self, condition: &str) {
        eventually(condition, || {
            assert_eq!(self.faults, Vec::<Value>::new());
            (self.evaluate(condition) == true).then_some(())
        });
    }

    /// Waits until the element is on the screen with this in its text.
    pub fn shows(&mut self, selector: &str, text: &str) {
        let element = format!("document.querySelector({})", json!(selector));
        let has_text = format!("{element}.innerText.includes({})", json!(text));
        self.wait_until(&format!("{element}.checkVisibility() && {has_text}"));
    }

    pub fn counts(&mut self, selector: &str, count: usize) {
        let selector = json!(selector);
        self.wait_until(&format!(
            "document.querySelectorAll({selector}).length == {count}"
        ));
    }

    pub fn click(&mut self, selector: &str) {
        self.counts(selector, 1);
        self.evaluate(&format!(
            "document.querySelector({}).click()",
            json!(selector)
        ));
    }

    /// Keys as `KeyboardEvent.key` names them, parted by spaces.
    pub fn press(&mut self, keys: &str) {
        for key in keys.split(' ') {
            let (text, code) = match key {
                "Enter" => ("\r", 13),
                _ if key.len() == 1 => (key, 0),
                _ => ("", 0),
            };
            for kind in ["keyDown", "keyUp"] {
                let event =
                    json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code});
                self.call("Input.dispatchKeyEvent", event);
            }
        }
    }

    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let leader = Pid::from_raw(self.process.0.id().cast_signed());
        let _ = killpg(leader, Signal::SIGKILL);
        if std::thread::panicking() {
            eprintln!("--- failed requests\n{}", self.failed_requests.join("\n"));
        }
    }
}
