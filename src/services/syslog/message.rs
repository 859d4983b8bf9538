//! From a syslog message to a line that is safe to keep and to show.

use crate::text::printable;

const LINE_LIMIT: usize = 1000;
const MASK: &str = "********";
/// The hex digits of a window's token or a node's key.
const SECRET_DIGITS: usize = 32;

/// The header differs from sender to sender, so all but the priority is kept as it came.
pub fn line(message: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(message).replace('\t', " ");
    let priority = text.strip_prefix('<').and_then(|rest| rest.split_once('>'));
    let priority = priority.filter(|(number, _)| number.parse::<u8>().is_ok());
    let text = priority.map_or(&*text, |(_, rest)| rest);
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    (!text.is_empty()).then(|| printable(&redact(text), LINE_LIMIT))
}

pub fn redact(text: &str) -> String {
    Vec::from_iter(text.split(' ').map(redacted)).join(" ")
}

/// Installers log their command line and their answer file. Secrets are known by their shape, so
/// that those of an earlier window are hidden too.
fn redacted(word: &str) -> String {
    let is_scheme = |id: &str| id.len() <= 2 && id.starts_with(['1', '2', '5', '6', '7', 'g', 'y']);
    let mut dollars = word.match_indices('$').map(|(at, _)| at);
    let crypt_hash = dollars.find(|at| {
        word[at + 1..]
            .split_once('$')
            .is_some_and(|(id, _)| is_scheme(id))
    });
    let mut rest = &word[..crypt_hash.unwrap_or(word.len())];
    let mut shown = String::new();
    while let Some(start) = rest.find(|c: char| c.is_ascii_hexdigit()) {
        let (before, digits) = rest.split_at(start);
        let length = digits.bytes().take_while(u8::is_ascii_hexdigit).count();
        // A sender may have cut its line in the middle of a token.
        let secret = length == SECRET_DIGITS || before.ends_with("ow/");
        shown.push_str(before);
        shown.push_str(if secret { MASK } else { &digits[..length] });
        rest = &digits[length..];
    }
    shown + rest + crypt_hash.map_or("", |_| MASK)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn f45_tokens_and_hashes_are_hidden_and_the_rest_is_kept() {
        let token = "0123456789abcdef".repeat(2);
        for (message, shown) in [
            (
                format!("<13>ks=http://h/window/{token}/answers ip=dhcp\n"),
                "ks=http://h/window/********/answers ip=dhcp",
            ),
            (
                format!("url=http://h/node/v1/window/{}", &token[..20]),
                "url=http://h/node/v1/window/********",
            ),
            (format!("key '{token}'"), "key '********'"),
            (
                "rootpw --iscrypted $6$salt$hash.x/y z".into(),
                "rootpw --iscrypted ******** z",
            ),
            ("é=$y$j9T$a$b".into(), "é=********"),
            (
                "<x> cost $5\tfor $HOME$PATH\x1b[2J\0".into(),
                r"<x> cost $5 for $HOME$PATH\u{1b}[2J",
            ),
        ] {
            assert_eq!(line(message.as_bytes()).unwrap(), shown);
        }
        assert_eq!(line(b"<13> \r\n"), None);
        assert_eq!(line(&[0xff; 5000]).unwrap().chars().count(), LINE_LIMIT + 1);
    }
}
