//! From what a console prints to lines that are safe to show. Escape sequences are dropped.

use crate::text::{printable, redact};

/// The most bytes in a line. A longer one goes on in the next.
const LONGEST: usize = 1000;
const ESCAPE: u8 = 0x1b;
const BACKSPACE: u8 = 8;

/// Splits a console's output into lines.
#[derive(Default)]
pub struct Lines {
    line: Vec<u8>,
    within: Within,
}

#[derive(Clone, Copy, Default)]
enum Within {
    #[default]
    Text,
    Escape,
    ControlSequence,
}

impl Lines {
    /// The lines that these bytes complete.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<String> {
        bytes.iter().filter_map(|&byte| self.take(byte)).collect()
    }

    /// The unfinished line, such as a prompt or the last that a machine printed.
    pub fn flush(&mut self) -> Option<String> {
        let line = std::mem::take(&mut self.line);
        let line = String::from_utf8_lossy(&line);
        (!line.trim().is_empty()).then(|| printable(&redact(line.trim_end()), LONGEST))
    }

    pub fn is_pending(&self) -> bool {
        !self.line.is_empty()
    }

    fn take(&mut self, byte: u8) -> Option<String> {
        match (std::mem::take(&mut self.within), byte) {
            (_, b'\r' | b'\n') => return self.flush(),
            (_, ESCAPE) => self.within = Within::Escape,
            (Within::Escape, b'[') => self.within = Within::ControlSequence,
            (Within::Escape, b' '..=b'/') => self.within = Within::Escape,
            (Within::ControlSequence, b' '..=b'?') => self.within = Within::ControlSequence,
            // Firmware moves the cursor where others end a line.
            (Within::ControlSequence, b'H' | b'f') => return self.flush(),
            (Within::Escape | Within::ControlSequence, _) => {}
            (Within::Text, BACKSPACE) => drop(self.line.pop()),
            (Within::Text, b'\t') => self.line.push(b' '),
            (Within::Text, _) if byte.is_ascii_control() => {}
            (Within::Text, _) => self.line.push(byte),
        }
        (self.line.len() >= LONGEST).then(|| self.flush())?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_dropped_however_they_are_cut_and_lines_are_bounded() {
        let printed = "\x1b[2J\x1b[1;1HBIOS\x1b[2;1H[ \x1b[0;32mOK\x1b(B\x1b[m ]\tux\x08p\0\r\n\r\né\u{202e}\nlogin: ";
        let mut lines = Lines::default();
        let received = Vec::from_iter(printed.bytes().flat_map(|byte| lines.feed(&[byte])));
        assert_eq!(received, ["BIOS", "[ OK ] up", r"é\u{202e}"]);
        assert_eq!(lines.flush().unwrap(), "login:");
        let booting = format!("ks=/window/{}/answers\n", "5a".repeat(16));
        assert_eq!(
            lines.feed(booting.as_bytes()),
            ["ks=/window/********/answers"]
        );
        assert_eq!(lines.feed(&[b'x'; 3 * LONGEST + 1]).len(), 3);
    }
}
