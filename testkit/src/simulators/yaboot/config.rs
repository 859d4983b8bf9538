//! yaboot.conf. One fault voids the whole file.

use std::collections::HashMap;

pub type Section = HashMap<String, String>;

/// The global section, then one for each `image`.
pub struct Config(Vec<Section>);

enum Token {
    Equals,
    Text(String),
}

impl Config {
    pub fn parse(text: &[u8], longest_value: usize) -> Option<Self> {
        let mut tokens = tokens(text, longest_value)?.into_iter().peekable();
        let mut sections = vec![Section::new()];
        while let Some(token) = tokens.next() {
            let Token::Text(key) = token else {
                return None;
            };
            let has_value = tokens.next_if(|next| matches!(next, Token::Equals));
            let value = match has_value.map(|_| tokens.next()) {
                None => String::new(),
                Some(Some(Token::Text(value))) => value,
                Some(_) => return None,
            };
            if key.eq_ignore_ascii_case("image") {
                sections.push(Section::new());
            }
            sections.last_mut()?.insert(key.to_lowercase(), value);
        }
        Some(Self(sections))
    }

    pub fn global(&self, key: &str) -> Option<&str> {
        self.0[0].get(key).map(String::as_str)
    }

    pub fn default_image(&self) -> Option<&Section> {
        let mut images = self.0[1..].iter();
        match self.0[0].get("default") {
            None => images.next(),
            label => images.find(|image| image.get("label") == label),
        }
    }
}

fn tokens(text: &[u8], longest: usize) -> Option<Vec<Token>> {
    let mut chars = text.iter().map(|&byte| char::from(byte)).peekable();
    let mut tokens = Vec::new();
    while let Some(first) = chars.next() {
        let mut word = String::new();
        match first {
            ' ' | '\t' | '\r' | '\n' => continue,
            '#' => {
                chars.find(|&c| c == '\n' || c == '\r');
                continue;
            }
            '=' => {
                tokens.push(Token::Equals);
                continue;
            }
            '"' => loop {
                word.push(match chars.next()? {
                    '"' => break,
                    '\r' | '\n' => return None,
                    '\\' => match chars.next()? {
                        c @ ('"' | '\\') => c,
                        'n' => '\n',
                        '\n' => {
                            while chars.next_if(|&c| c == ' ' || c == '\t').is_some() {}
                            ' '
                        }
                        _ => return None,
                    },
                    c => c,
                });
            },
            _ => {
                word.push(first);
                while let Some(c) = chars.next_if(|&c| !" \t\r\n#=".contains(c)) {
                    word.push(if c == '\\' { chars.next()? } else { c });
                }
            }
        }
        if word.chars().count() > longest {
            return None;
        }
        tokens.push(Token::Text(word));
    }
    Some(tokens)
}
