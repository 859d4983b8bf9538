//! Medians, and Markdown.

pub const MB: f64 = 1e6;

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// With three significant digits at least.
pub fn figure(value: f64) -> String {
    match value {
        _ if !value.is_finite() => "-".into(),
        _ if value.fract() == 0.0 || value >= 100.0 => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        1.0.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

/// `columns` has ` | ` between them.
pub fn heading(title: &str, columns: &str) {
    let rule = "---|".repeat(columns.split(" | ").count());
    println!("\n### {title}\n\n| {columns} |\n|{rule}");
}

pub fn row(name: &str, values: &[f64]) {
    let cells: Vec<_> = values.iter().copied().map(figure).collect();
    println!("| {name} | {} |", cells.join(" | "));
}
