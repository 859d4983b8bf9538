//! Rows as aligned columns.

/// A word is broken only if it is longer than this, and than a whole line.
const NARROWEST: usize = 20;

/// A table whose columns are as wide as their widest cell.
pub fn aligned(headings: &[&str], rows: Vec<Vec<String>>) -> String {
    let headings = headings.iter().map(ToString::to_string).collect();
    let rows: Vec<Vec<String>> = std::iter::once(headings).chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths);
        let line: String = cells
            .map(|(cell, &width)| format!("{cell:width$}  "))
            .collect();
        line.trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

/// `text` after `start`, broken at spaces to fit `width` and indented to where it began.
pub fn wrapped(start: &str, text: &str, width: usize) -> String {
    let indent = start.chars().count();
    let (mut lines, mut column) = (start.to_owned(), indent);
    let room = width.saturating_sub(indent).max(NARROWEST);
    let words = text
        .split_whitespace()
        .map(|word| Vec::from_iter(word.chars()));
    for word in Vec::from_iter(words)
        .iter()
        .flat_map(|word| word.chunks(room))
    {
        let length = word.len();
        if column > indent && column + 1 + length > width {
            lines += &format!("\n{:indent$}", "");
            column = indent;
        } else if column > indent {
            lines.push(' ');
            column += 1;
        }
        lines.extend(word);
        column += length;
    }
    lines.trim_end().to_owned() + "\n"
}
