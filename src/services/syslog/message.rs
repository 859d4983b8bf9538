//! From a syslog message to a line that is safe to keep and to show.

use crate::text::{printable, redact};

const LINE_LIMIT: usize = 1000;

/// The line to keep for a message, unless it is empty. The header differs from sender to sender, so
/// all but the priority is kept as it came.
pub fn line(message: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(message).replace('\t', " ");
    let priority = text.strip_prefix('<').and_then(|rest| rest.split_once('>'));
    let priority = priority.filter(|(number, _)| number.parse::<u8>().is_ok());
    let text = priority.map_or(&*text, |(_, rest)| rest);
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    (!text.is_empty()).then(|| printable(&redact(text), LINE_LIMIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_and_hashes_are_hidden_and_the_rest_is_kept() {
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
