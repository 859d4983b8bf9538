//! Text from nodes and packets, made safe to show.

const MASK: &str = "********";
/// The hex digits of a window's token or a node's key.
const SECRET_DIGITS: usize = 32;

/// Escapes control characters and cuts the result to `limit` characters, and `…`.
pub fn printable(text: &str, limit: usize) -> String {
    let (mut shown, mut length) = (String::new(), 0);
    for character in text.chars() {
        let escaped = character.escape_debug();
        let is_plain = matches!(character, '"' | '\'' | '\\');
        length += if is_plain { 1 } else { escaped.len() };
        if length > limit {
            return shown + "…";
        } else if is_plain {
            shown.push(character);
        } else {
            shown.extend(escaped);
        }
    }
    shown
}

/// Masks tokens, keys and password hashes.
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
        // A sender may have cut its line in the middle of a token, which follows `/window/`.
        let secret = length == SECRET_DIGITS || before.ends_with("ow/");
        shown.push_str(before);
        shown.push_str(if secret { MASK } else { &digits[..length] });
        rest = &digits[length..];
    }
    shown + rest + crypt_hash.map_or("", |_| MASK)
}

/// Drops the byte order mark that some editors put at the start of a file.
pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// A count with its noun: `1 node`, `2 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The known word that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let tolerance = (word.len() / 3).clamp(1, 3);
    known
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= tolerance)
        .map(|candidate| {
            (
                strsim::osa_distance(&word, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|&(distance, _)| distance <= tolerance)
        .min()
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_escapes_and_direction_marks_become_text() {
        assert_eq!(
            printable("a\x1b[2J\n\u{202e}é'", 80),
            r"a\u{1b}[2J\n\u{202e}é'"
        );
        assert_eq!(printable("\x07\x07\x07", 12), r"\u{7}\u{7}…");
    }

    #[test]
    fn long_text_is_cut() {
        assert_eq!(printable("abcdef", 3), "abc…");
        assert_eq!(printable("abc", 3), "abc");
    }
}
