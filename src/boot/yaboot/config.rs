//! The faults for which yaboot drops a whole config.

use std::iter::Peekable;
use std::str::Bytes;

use super::{Limits, Obstacle};

const CONFIG_BYTES: usize = 32 << 10;
const STRAY_EQUALS: &str = "has an `=` without a key before it and a value after it";

type Text<'a> = Peekable<Bytes<'a>>;

impl Limits {
    /// Checks that yaboot would accept `config`. A site may have written it, so it is read as
    /// yaboot would.
    pub fn check_config(&self, config: &str) -> Result<(), Obstacle> {
        let broken = |problem: &str| {
            let problem = format!("yaboot would drop its config, which {problem}");
            Obstacle::new(problem, "correct the template `yaboot`")
        };
        if config.len() > CONFIG_BYTES {
            return Err(broken("is longer than 32 KiB"));
        }
        let tokens = tokens(config).map_err(broken)?;
        if !are_settings(&tokens) {
            return Err(broken(STRAY_EQUALS));
        }
        let longest = tokens.iter().map(Vec::len).max().unwrap_or_default();
        if longest > self.value {
            let (name, limit) = (&self.name, self.value);
            return Err(Obstacle::new(
                format!(
                    "its yaboot config has a value of {longest} characters, and {name} drops a config with one over {limit}"
                ),
                "shorten `kernel_args`, or whatever makes `append` so long",
            ));
        }
        Ok(())
    }
}

/// Whether they are all `KEY` or `KEY = VALUE`. Lines mean nothing to yaboot.
fn are_settings(mut tokens: &[Vec<u8>]) -> bool {
    loop {
        tokens = match tokens {
            [] => return true,
            [key, ..] if key == b"=" => return false,
            [_, sign, value, rest @ ..] if sign == b"=" && value != b"=" => rest,
            [_, rest @ ..] => rest,
        }
    }
}

fn tokens(config: &str) -> Result<Vec<Vec<u8>>, &'static str> {
    let (mut text, mut tokens) = (config.bytes().peekable(), Vec::new());
    while let Some(&first) = text.peek() {
        match first {
            b' ' | b'\t' | b'\r' | b'\n' => drop(text.next()),
            b'#' => drop(text.find(|byte| b"\r\n".contains(byte))),
            b'=' => tokens.push(Vec::from_iter(text.next())),
            b'"' => tokens.push(quoted(&mut text)?),
            _ => tokens.push(word(&mut text)?),
        }
    }
    Ok(tokens)
}

fn word(text: &mut Text) -> Result<Vec<u8>, &'static str> {
    let mut word = Vec::new();
    while let Some(byte) = text.next_if(|byte| !b" \t\r\n#=".contains(byte)) {
        match byte {
            b'\\' => match text.next().ok_or("ends in a backslash")? {
                b'\n' => {}
                escaped => word.push(escaped),
            },
            _ => word.push(byte),
        }
    }
    Ok(word)
}

/// Reads a string, from the opening quote to the closing one.
fn quoted(text: &mut Text) -> Result<Vec<u8>, &'static str> {
    let mut value = Vec::new();
    text.next();
    loop {
        value.push(match text.next() {
            Some(b'"') => return Ok(value),
            None | Some(b'\n' | b'\r') => return Err("has a quote that its line does not close"),
            Some(b'\\') => match text.next() {
                Some(escaped @ (b'"' | b'\\')) => escaped,
                Some(b'n') => b'\n',
                // A line that goes on counts as one space, with the next line's indent.
                Some(b'\n' | b'\r') => {
                    while text.next_if(|byte| b" \t".contains(byte)).is_some() {}
                    b' '
                }
                _ => return Err("has an unknown escape in a quoted string"),
            },
            Some(byte) => byte,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_is_refused_exactly_where_yaboot_would_drop_it() {
        let limits = Limits::of_version(Some("1.3.14"));
        let fits = |config: &str| limits.check_config(config).is_ok();
        let append = |length| format!("# it's \"a\nappend=\"\\\\ #{}\"\n", "x".repeat(length));
        assert!(fits(&append(196)) && !fits(&append(197)));
        assert!(!fits(&format!("image={}", "x".repeat(200))));
        assert!(!fits(&format!("image={}", "x\\ ".repeat(100))));
        assert!(fits(&format!("append=\"a\\\n{}b\"", " ".repeat(200))));
        for void in ["=a", "a=", "a==b", "a=b=c", "a=b\\", "# a\rb=\"c"] {
            assert!(!fits(void), "{void}");
        }
        assert!(!fits(&"#\n".repeat(20_000)));
    }
}
