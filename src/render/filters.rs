//! Filters that keep a value a value in the format it is written into.

use tera::{Error, Kwargs, State, Tera, TeraResult, Value};

pub fn register(tera: &mut Tera) {
    tera.register_filter("sh", |text: &str, _: Kwargs, _: &State| shell_word(text));
    tera.register_filter("word", |text: &str, _: Kwargs, _: &State| plain_word(text));
    // YAML reads JSON.
    tera.register_filter("yaml", |value: Value, _: Kwargs, _: &State| {
        serde_json::to_string(&value).map_err(Error::message)
    });
    tera.register_filter("grub", |text: &str, _: Kwargs, _: &State| grub_word(text));
    tera.register_filter("yaboot", |text: &str, _: Kwargs, _: &State| {
        inside_yaboot_quotes(text)
    });
}

/// One word for POSIX sh. No line of it starts with `%`, which would end a kickstart's section.
pub fn shell_word(text: &str) -> String {
    // Python ends a line at more than a newline.
    let starts_line = |at: usize| {
        let before = text[..at].trim_end_matches([' ', '\t']);
        before.ends_with(|c: char| c.is_whitespace() || c.is_control())
    };
    let (mut word, mut copied) = (String::with_capacity(text.len() + 2), 0);
    word.push('\'');
    for at in memchr::memchr2_iter(b'\'', b'%', text.as_bytes()) {
        word.push_str(&text[copied..at]);
        copied = at;
        match text.as_bytes()[at] {
            b'\'' => word.push_str(r"'\'"),
            _ if starts_line(at) => word.push_str("''"),
            _ => {}
        }
    }
    word + &text[copied..] + "'"
}

/// One word for GRUB, whose single quotes work as a shell's do.
fn grub_word(text: &str) -> TeraResult<String> {
    refuse_controls(text).map(shell_word)
}

fn inside_yaboot_quotes(text: &str) -> TeraResult<String> {
    refuse_controls(text).map(|text| text.replace('\\', r"\\").replace('"', r#"\""#))
}

fn refuse_controls(text: &str) -> TeraResult<&str> {
    match text.contains(char::is_control) {
        true => Err(Error::message(format!(
            "{text:?} cannot be written here: leave out line breaks and control characters"
        ))),
        false => Ok(text),
    }
}

/// One word for a format with no quoting (iPXE, pxelinux, slurm.conf). It refuses what they would
/// interpret.
fn plain_word(text: &str) -> TeraResult<String> {
    let special = |c: char| c.is_whitespace() || c.is_control() || "\"'\\#$".contains(c);
    if text.contains(special) || ["||", "&&", ";"].contains(&text) {
        return Err(Error::message(format!(
            "{text:?} cannot be written here: this format has no quoting, so leave out white space, quotes, `\\`, `#` and `$`"
        )));
    }
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_word_escapes_quotes_and_each_percent_that_starts_a_line() {
        let text = "%a '%' é%\n%end\r \t%%\u{2028}%\n'%";
        let word = "'%a '\\''%'\\'' é%\n''%end\r \t''%%\u{2028}''%\n'\\''%'";
        assert_eq!(shell_word(text), word);
        assert_eq!(shell_word(""), "''");
    }
}
