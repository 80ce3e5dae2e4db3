//! Aligned columns, for standard output.

use mecha_env::inert_line;
use unicode_width::UnicodeWidthStr;

use crate::style::Tone;

/// A longer cell sticks out of its column, so that one row cannot widen every line.
const MAX_COLUMN_WIDTH: usize = 64;

/// Text, made one inert line, and its tone.
pub struct Cell(Tone, String);

impl Cell {
    /// A cell in this tone.
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self(tone, inert_line(text.as_ref()))
    }

    /// A cell without colour.
    pub fn plain(text: impl AsRef<str>) -> Self {
        Self::new(Tone::Plain, text)
    }
}

/// The rows under their headings, each line starting with `indent`. With no rows, it is empty.
pub fn render<const N: usize>(
    indent: &str,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Cell; N]>,
) -> String {
    let headings = headings.map(|heading| Cell::new(Tone::Heading, heading));
    let rows = Vec::from_iter([headings].into_iter().chain(rows).map(Vec::from));
    if rows.len() == 1 { String::new() } else { align(indent, &rows, N) }
}

fn align(indent: &str, rows: &[Vec<Cell>], columns: usize) -> String {
    let widest = |column: usize| rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..columns).map(|column| widest(column).min(MAX_COLUMN_WIDTH)));
    let mut table = String::new();
    for row in rows {
        let mut line = indent.to_owned();
        for (Cell(tone, text), width) in row.iter().zip(&widths) {
            line += &tone.paint(text);
            line += &" ".repeat(width.saturating_sub(text.width()) + 2);
        }
        table += line.trim_end();
        table.push('\n');
    }
    table
}
