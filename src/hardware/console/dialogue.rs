//! The dialogue that comes before a console. Nothing is answered after it, so a node that prints
//! `password:` gets none.

use anyhow::{Result, bail};
use secrecy::{ExposeSecret, SecretString};

use crate::hardware::logins::{Account, LoginRefused};
use crate::text::printable;

const LONGEST_DIALOGUE: usize = 64 << 10;
const SOL_GREETING: &str = "for help]";

/// One login in progress.
pub struct LoginDialogue {
    shell: Option<ShellLogin>,
    /// What came since our last answer.
    received: Vec<u8>,
}

/// What is needed to sign in to a command line.
struct ShellLogin {
    prompt: String,
    user: Option<String>,
    password: SecretString,
    password_given: bool,
}

/// What a login needs next.
#[derive(Debug, PartialEq)]
pub enum Next {
    Listen,
    Answer(String),
    /// We are signed in, and this came after the greeting.
    Done(Vec<u8>),
}

impl LoginDialogue {
    pub fn sol() -> Self {
        Self {
            shell: None,
            received: Vec::new(),
        }
    }

    pub fn shell(account: &Account, prompt: &str) -> Self {
        let shell = ShellLogin {
            prompt: prompt.to_owned(),
            user: Some(account.user.clone()),
            password: account.password.clone(),
            password_given: false,
        };
        Self {
            shell: Some(shell),
            received: Vec::new(),
        }
    }

    /// The command line's prompt, if the dialogue leads to one.
    pub fn prompt(&self) -> Option<&str> {
        self.shell.as_ref().map(|shell| &*shell.prompt)
    }

    /// Takes what the client printed, and says what to do next.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Next> {
        self.received.extend(bytes);
        if self.received.len() > LONGEST_DIALOGUE {
            bail!("its manager sent 64 KiB and no prompt");
        }
        let Some(shell) = &mut self.shell else {
            let mut windows = self.received.windows(SOL_GREETING.len());
            return Ok(
                match windows.position(|text| text == SOL_GREETING.as_bytes()) {
                    Some(at) => Next::Done(self.received.split_off(at + SOL_GREETING.len())),
                    None => Next::Listen,
                },
            );
        };
        let received = String::from_utf8_lossy(&self.received).to_lowercase();
        let line = received
            .rsplit(['\r', '\n'])
            .next()
            .unwrap_or_default()
            .trim();
        let answer = match line {
            _ if line == shell.prompt => return Ok(Next::Done(Vec::new())),
            "username:" | "login:" => shell.user.take(),
            _ if line.ends_with("password:") => {
                let again = std::mem::replace(&mut shell.password_given, true);
                (!again).then(|| shell.password.expose_secret().to_owned())
            }
            _ => return Ok(Next::Listen),
        };
        // A second try would count towards locking the account.
        let Some(answer) = answer else {
            bail!(LoginRefused::check("`user` and `password`"));
        };
        self.received.clear();
        Ok(Next::Answer(answer + "\r"))
    }

    /// The last lines that came, without the password, for an error message.
    pub fn last_output(&self) -> String {
        let mut received = String::from_utf8_lossy(&self.received).into_owned();
        if let Some(shell) = &self.shell {
            received = received.replace(shell.password.expose_secret(), "***");
        }
        let lines = received
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let lines = Vec::from_iter(lines);
        printable(&lines[lines.len().saturating_sub(3)..].join("; "), 500)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn login() -> LoginDialogue {
        LoginDialogue::shell(
            &Account {
                user: "USERID".into(),
                password: "marker".into(),
            },
            "system>",
        )
    }

    #[test]
    fn prompts_are_answered_however_they_are_cut() {
        let mut login = login();
        let dialogue = "Last login: never\r\nusername: \r\nUSERID@mm's password: \r\nsystem> ";
        let steps = dialogue.bytes().map(|byte| login.feed(&[byte]).unwrap());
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
        login.feed(b"Password: ").unwrap();
        assert!(
            login
                .feed(b"marker\r\nInvalid login\r\nPassword: ")
                .is_err()
        );
        assert_eq!(login.last_output(), "***; Invalid login; Password:");
    }
}
