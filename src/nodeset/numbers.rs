//! The numbers within names.

/// A sort key that puts `n9` before `n10`.
pub fn natural_key(name: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(2 * name.len() + 8);
    for run in runs(name) {
        if is_number(run) {
            let digits = run.trim_start_matches('0');
            key.extend([b'0', u8::try_from(digits.len()).unwrap_or(u8::MAX)]);
            key.extend(digits.bytes());
        } else {
            key.extend(run.bytes());
        }
    }
    key.push(0);
    key.extend(name.bytes());
    key
}

/// The last number in a name: 7 for `r1c2b07`.
pub fn last_number(name: &str) -> Option<i64> {
    runs(name).filter(|run| is_number(run)).last()?.parse().ok()
}

/// Splits a name where digits start and end.
pub fn runs(mut name: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let digits = name.bytes().next()?.is_ascii_digit();
        let end = name.bytes().position(|b| b.is_ascii_digit() != digits);
        let run;
        (run, name) = name.split_at(end.unwrap_or(name.len()));
        Some(run)
    })
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
