//! Paths inside a repo. Clients, metadata and discs all supply them, and none is trusted.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const LENGTH_LIMIT: usize = 1024;
/// The characters that are escaped in a URL. Some servers read a bare `+` as a space, so all but
/// RFC 3986's unreserved characters is encoded.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'/');

/// The one spelling of a path, or `None` if it could lead out of the repo.
pub fn clean(path: &str) -> Option<String> {
    let odd = |character: char| character.is_control() || character == '\\';
    let parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
    let parts: Vec<_> = parts.collect();
    let safe = path.len() <= LENGTH_LIMIT && !path.contains(odd) && !parts.contains(&"..");
    safe.then(|| parts.join("/"))
}

pub fn from_url(encoded: &str) -> Option<String> {
    clean(&percent_decode_str(encoded).decode_utf8().ok()?)
}

pub fn to_url(path: &str) -> String {
    utf8_percent_encode(path, ENCODED).to_string()
}

/// Resolves `path` as metadata in `folder` names it, and fails if it leads out of the repo.
pub(super) fn below(folder: &str, path: &str) -> anyhow::Result<String> {
    let shown = || crate::text::printable(path, 200);
    let joined = clean(&format!("{folder}/{path}")).filter(|_| !path.contains("://"));
    joined.ok_or_else(|| anyhow::anyhow!("its metadata names `{}`, which is outside it", shown()))
}

/// As [`below`], but follows `..` as a client does. `None` if it leads out of the repo.
pub(super) fn resolve(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            part => parts.push(part),
        }
    }
    clean(&parts.join("/")).filter(|_| !path.contains("://"))
}

/// The rest of `path`, if that is `folder` or lies below it. All lies below the empty folder.
pub(super) fn within<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    match path.strip_prefix(folder)? {
        rest if folder.is_empty() || rest.is_empty() => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

/// Splits a path into its folder and its name.
pub(super) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn nothing_leads_out_of_the_repo() {
        for path in ["../a", "a/%2e%2e/b", "a%2f..%2fb", "a%5c..", "a%00", "%ff"] {
            assert_eq!(from_url(path), None, "{path}");
        }
        assert_eq!(from_url("//a/./b+c%253a").unwrap(), "a/b+c%3a");
        assert!(below("", "http://elsewhere/a.rpm").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_clean_path_survives_a_url(path in "[a./%+^~?# é2e]{0,12}") {
            if let Some(path) = clean(&path) {
                let url = reqwest::Url::parse(&format!("http://h/{}", to_url(&path))).unwrap();
                prop_assert_eq!(from_url(url.path()), Some(path));
            }
        }
    }
}
