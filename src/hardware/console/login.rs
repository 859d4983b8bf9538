//! The dialogue that comes before a console. Nothing is answered after it, so a node that prints
//! `password:` gets none.

use anyhow::{Result, bail};
use secrecy::{ExposeSecret, SecretString};

use crate::hardware::keyring::{Account, NotLetIn};
use crate::text::printable;

const LONGEST_DIALOGUE: usize = 64 << 10;
const SOL_GREETING: &str = "for help]";
pub const MODULE_PROMPT: &str = "system>";

pub struct Login {
    module: Option<Module>,
    /// Since our last answer.
    heard: Vec<u8>,
}

struct Module {
    user: Option<String>,
    password: SecretString,
    password_given: bool,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Listen,
    Answer(String),
    /// We are signed in, and this came after the greeting.
    Done(Vec<u8>),
}

impl Login {
    pub fn sol() -> Self {
        Self {
            module: None,
            heard: Vec::new(),
        }
    }

    pub fn module(account: &Account) -> Self {
        let module = Module {
            user: Some(account.user.clone()),
            password: account.password.clone(),
            password_given: false,
        };
        Self {
            module: Some(module),
            heard: Vec::new(),
        }
    }

    pub fn hear(&mut self, bytes: &[u8]) -> Result<Next> {
        self.heard.extend(bytes);
        if self.heard.len() > LONGEST_DIALOGUE {
            bail!("its manager sent 64 KiB and no prompt");
        }
        let Some(module) = &mut self.module else {
            let mut windows = self.heard.windows(SOL_GREETING.len());
            return Ok(
                match windows.position(|text| text == SOL_GREETING.as_bytes()) {
                    Some(at) => Next::Done(self.heard.split_off(at + SOL_GREETING.len())),
                    None => Next::Listen,
                },
            );
        };
        let heard = String::from_utf8_lossy(&self.heard).to_lowercase();
        let line = heard.rsplit(['\r', '\n']).next().unwrap_or_default().trim();
        let answer = match line {
            MODULE_PROMPT => return Ok(Next::Done(Vec::new())),
            "username:" | "login:" => module.user.take(),
            _ if line.ends_with("password:") => {
                let again = std::mem::replace(&mut module.password_given, true);
                (!again).then(|| module.password.expose_secret().to_owned())
            }
            _ => return Ok(Next::Listen),
        };
        // A second try would count towards locking the account.
        let Some(answer) = answer else {
            bail!(NotLetIn::check("`user` and `password`"));
        };
        self.heard.clear();
        Ok(Next::Answer(answer + "\r"))
    }

    /// For an error message.
    pub fn last_words(&self) -> String {
        let mut heard = String::from_utf8_lossy(&self.heard).into_owned();
        if let Some(module) = &self.module {
            heard = heard.replace(module.password.expose_secret(), "***");
        }
        let lines = heard.lines().map(str::trim).filter(|line| !line.is_empty());
        let lines = Vec::from_iter(lines);
        printable(&lines[lines.len().saturating_sub(3)..].join("; "), 500)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn login() -> Login {
        Login::module(&Account {
            user: "USERID".into(),
            password: "marker".into(),
        })
    }

    #[test]
    fn prompts_are_answered_however_they_are_cut() {
        let mut login = login();
        let dialogue = "Last login: never\r\nusername: \r\nUSERID@mm's password: \r\nsystem> ";
        let steps = dialogue.bytes().map(|byte| login.hear(&[byte]).unwrap());
        assert_eq!(
            Vec::from_iter(steps.filter(|next| *next != Next::Listen).take(3)),
            [
                Next::Answer("USERID\r".into()),
                Next::Answer("marker\r".into()),
                Next::Done(Vec::new()),
            ]
        );
    }

    #[test]
    fn a_password_is_tried_once_and_its_echo_is_masked() {
        let mut login = login();
        login.hear(b"Password: ").unwrap();
        assert!(
            login
                .hear(b"marker\r\nInvalid login\r\nPassword: ")
                .is_err()
        );
        assert_eq!(login.last_words(), "***; Invalid login; Password:");
    }
}
