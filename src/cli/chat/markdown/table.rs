//! Tables: in columns where they fit, else one record after another.

use super::inline;
use crate::cli::chat::line::{BOLD, DIM, Line, PLAIN};

const GAP: usize = 2;
/// A column is never squeezed below this.
const NARROWEST: usize = 10;
const MOST_COLUMNS: usize = 64;

/// Whether `line` is the row of dashes that makes `header` the top of a table.
pub fn is_rule_under(header: &str, line: &str) -> bool {
    let is_dashes = |cell: &String| cell.contains('-') && cell.trim_matches(':').chars().all(|c| c == '-');
    let rule = cells(line);
    line.contains('|') && rule.len() == cells(header).len() && rule.iter().all(is_dashes)
}

fn cells(row: &str) -> Vec<String> {
    let row = row.trim().replace("\\|", "\0");
    let row = row.strip_prefix('|').unwrap_or(&row);
    let cells = row.strip_suffix('|').unwrap_or(row).splitn(MOST_COLUMNS, '|');
    cells.map(|cell| cell.trim().replace('\0', "|")).collect()
}

pub fn render(header: &str, rule: &str, body: &[String], width: usize, styled: bool) -> Vec<Line> {
    let parse = |row: &str, style| cells(row).iter().map(|cell| inline::render(cell, style, styled)).collect();
    let mut rows: Vec<Vec<Line>> = vec![parse(header, BOLD)];
    rows.extend(body.iter().map(|row| parse(row, PLAIN)));
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    rows.iter_mut().for_each(|row| row.resize(columns, Line::default()));
    let Some(widths) = column_widths(&rows, width.saturating_sub(GAP * columns.saturating_sub(1))) else {
        return records(&rows, width);
    };
    let alignments = cells(rule);
    let mut lines = side_by_side(&rows[0], &widths, &alignments);
    let dashes: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
    lines.push(Line::new(DIM, &dashes.join(&" ".repeat(GAP))));
    lines.extend(rows[1..].iter().flat_map(|row| side_by_side(row, &widths, &alignments)));
    lines
}

/// Narrows the widest columns until all fit in `room`.
fn column_widths(rows: &[Vec<Line>], room: usize) -> Option<Vec<usize>> {
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0).max(1);
    let natural: Vec<usize> = (0..rows[0].len()).map(widest).collect();
    let longest = natural.iter().copied().max()?.min(room).max(NARROWEST);
    let capped = |cap: usize| natural.iter().map(move |width| cap.min(*width));
    let cap = (NARROWEST..=longest).rev().find(|cap| capped(*cap).sum::<usize>() <= room)?;
    Some(capped(cap).collect())
}

fn side_by_side(row: &[Line], widths: &[usize], alignments: &[String]) -> Vec<Line> {
    let wrapped: Vec<_> = row.iter().zip(widths).map(|(cell, width)| cell.wrap(*width)).collect();
    let level = |level: usize| {
        let mut line = Line::default();
        let mut pending_spaces = 0;
        for (column, (parts, width)) in wrapped.iter().zip(widths).enumerate() {
            let Some(part) = parts.get(level).filter(|part| part.width() > 0) else {
                pending_spaces += width + GAP;
                continue;
            };
            let spare = width.saturating_sub(part.width());
            let before = match alignments.get(column).map(|rule| (rule.starts_with(':'), rule.ends_with(':'))) {
                Some((false, true)) => spare,
                Some((true, true)) => spare / 2,
                _ => 0,
            };
            line = line.then(&Line::spaces(pending_spaces + before)).then(part);
            pending_spaces = spare - before + GAP;
        }
        line
    };
    (0..wrapped.iter().map(Vec::len).max().unwrap_or(0)).map(level).collect()
}

fn records(rows: &[Vec<Line>], width: usize) -> Vec<Line> {
    let field = |(name, value): (&Line, &Line)| {
        name.clone().with(DIM, ": ").then(value).wrap_under(&Line::default(), &Line::spaces(2), width)
    };
    if rows.len() == 1 {
        return rows[0].iter().flat_map(|name| name.wrap(width)).collect();
    }
    let records: Vec<Vec<Line>> =
        rows[1..].iter().map(|row| rows[0].iter().zip(row).flat_map(field).collect()).collect();
    records.join(&Line::default())
}
