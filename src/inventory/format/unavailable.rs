//! Keys that are valid although their feature is not built. Building one removes its row.

use super::Value;

/// The record, the key, the value (or any, if empty), and the feature with its verb.
#[rustfmt::skip]
const UNAVAILABLE: &[(&str, &str, &str, &str)] = &[
    ("`batch`", "type", "torque", "Torque is"),
];

pub fn feature(record: &str, key: &str, value: &Value) -> Option<&'static str> {
    let row = UNAVAILABLE
        .iter()
        .find(|&&(in_record, with_key, with_value, _)| {
            with_key == key
                && in_record == record
                && (with_value.is_empty() || value.as_text() == Some(with_value))
        });
    row.filter(|_| !value.is_null()).map(|row| row.3)
}
