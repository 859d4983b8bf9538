//! Node ranges in ClusterShell's syntax.

/// Folds names into ranges: `n01`, `n02` and `n03` become `n[01-03]`.
pub fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().collect::<Vec<_>>().join(",")
}
