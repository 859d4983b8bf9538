//! `tests/system/inventory.rs` compares with ClusterShell itself.

use super::*;

fn folded(names: &[String]) -> String {
    fold(names.iter().map(String::as_str))
}

#[test]
fn operators_apply_from_left_to_right() {
    for (expression, names) in [
        ("n[08-11]", "n08 n09 n10 n11"),
        ("n[9-10], login", "login n9 n10"),
        ("n[1-9/4,2]", "n1 n2 n5 n9"),
        ("r[1-2]b[1-2]!r1b2", "r1b1 r2b1 r2b2"),
        ("n[1-3]!n2,n2&n[2-9]", "n2 n3"),
        ("n[1-3]^n[3-4,4]", "n1 n2 n4"),
    ] {
        assert_eq!(expand(expression).unwrap().join(" "), names);
    }
}

#[test]
fn a_malformed_or_huge_expression_is_refused_with_its_cause() {
    for (expression, cause) in [
        ("", "a name is missing"),
        ("n1,", "a name is missing"),
        ("n[1-2", "lacks a `]`"),
        ("n1-2]", "lacks a `[`"),
        ("n[]", "is not a range"),
        ("n[a-c]", "is not a range"),
        ("n[1-4/0]", "is not a range"),
        ("n[5-1]", "runs backwards"),
        ("n[01-100]", "padded differently"),
        ("n1 n2", "separate names with commas"),
        ("n\0[1-2]", "a control character"),
        ("n[0-18446744073709551615]", "past the limit"),
        (
            "a[1-9999]b[1-9999]c[1-9999]d[1-9999]e[1-9999]f[1-9999]",
            "past the limit",
        ),
    ] {
        let error = expand(expression).unwrap_err().to_string();
        assert!(error.contains(cause), "{expression}: {error}");
    }
}

#[test]
fn padding_is_kept_apart() {
    let names = ["n1", "n2", "n01", "n02", "n099", "n100", "n2", "gpu"];
    assert_eq!(fold(names), "gpu,n[1-2,01-02,099-100]");
    assert_eq!(fold([]), "");
}

/// Trying every pair of blocks would take 10^8 steps or more for each of these.
#[test]
fn fifty_thousand_names_fold_whatever_their_shape() {
    let names = expand("n[00001-50000]").unwrap();
    assert_eq!(folded(&names), "n[00001-50000]");
    let names = expand("r[1-25000]n[1-2]").unwrap();
    assert_eq!(folded(&names), "r[1-25000]n[1-2]");
    let diagonal = Vec::from_iter((0..50_000).map(|i| format!("r{i}n{i}")));
    assert_eq!(folded(&diagonal).split(',').count(), 50_000);
    let stripes = Vec::from_iter((10_000..60_000).map(|i| format!("r{i}n{}", i % 2)));
    let expression = folded(&stripes);
    assert_eq!(expression.matches('[').count(), 2);
    assert_eq!(expand(&expression).unwrap(), stripes);
}
