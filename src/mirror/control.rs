//! Debian's control files, read as leniently as apt reads them.

use std::io::{self, BufRead};

/// The fields of one paragraph.
#[derive(Default)]
pub struct Paragraph(Vec<(String, String)>);

impl Paragraph {
    /// Reads the next paragraph. A line that is no field is passed over, and only an empty line
    /// ends a paragraph. The text need not be UTF-8.
    pub fn read(text: &mut impl BufRead) -> io::Result<Option<Self>> {
        let (mut fields, mut bytes) = (Vec::<(String, String)>::new(), Vec::new());
        while text.read_until(b'\n', &mut bytes)? > 0 {
            let line = String::from_utf8_lossy(&bytes);
            let line = line.trim_matches(['\r', '\n']);
            if line.is_empty() && !fields.is_empty() {
                break;
            } else if line.starts_with([' ', '\t']) {
                if let Some((_, value)) = fields.last_mut() {
                    value.extend(["\n", line.trim()]);
                }
            } else if let Some((name, value)) = line.split_once(':') {
                fields.push((name.trim().to_owned(), value.trim().to_owned()));
            }
            bytes.clear();
        }
        Ok((!fields.is_empty()).then_some(Self(fields)))
    }

    /// The field's last value. Names are the same in any case.
    pub fn get(&self, name: &str) -> Option<&str> {
        let mut fields = self.0.iter().rev();
        let (_, value) = fields.find(|(one, _)| one.eq_ignore_ascii_case(name))?;
        Some(value.trim())
    }

    pub fn is_true(&self, name: &str) -> bool {
        let value = self.get(name).unwrap_or_default().to_ascii_lowercase();
        matches!(&*value, "yes" | "true" | "with" | "on" | "enable" | "1")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_paragraphs_are_read() {
        let mut text = &b"\n\nA: 1\r\nstray\r\nb : \xe9\r\n \r\n more\r\na:2\r\n\r\nC: On"[..];
        let first = Paragraph::read(&mut text).unwrap().unwrap();
        assert_eq!(first.get("A"), Some("2"));
        assert_eq!(first.get("B"), Some("\u{fffd}\n\nmore"));
        assert!(Paragraph::read(&mut text).unwrap().unwrap().is_true("c"));
        assert!(Paragraph::read(&mut text).unwrap().is_none());
    }
}
