//! A table as aligned text, since few platforms draw one.

use pulldown_cmark::{Event, Tag, TagEnd};
use unicode_width::UnicodeWidthStr;

/// One long cell must not pad every row.
const WIDEST_PADDING: usize = 32;

/// Takes the events of a table that has just started, up to its end.
pub fn as_text<'a>(events: &mut impl Iterator<Item = Event<'a>>) -> String {
    let mut rows: Vec<Vec<String>> = Vec::new();
    for event in events.take_while(|event| *event != Event::End(TagEnd::Table)) {
        match (event, rows.last_mut()) {
            (Event::Start(Tag::TableHead | Tag::TableRow), _) => rows.push(Vec::new()),
            (Event::Start(Tag::TableCell), Some(row)) => row.push(String::new()),
            (Event::Text(text) | Event::Code(text) | Event::InlineHtml(text), Some(row)) => {
                append_to_cell(row, &text);
            }
            (Event::Start(Tag::Link { dest_url, .. }), Some(row)) => {
                append_to_cell(row, &format!("({dest_url}) "));
            }
            _ => {}
        }
    }
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max();
    let widths: Vec<usize> = (0..).map_while(width).map(|width| width.min(WIDEST_PADDING)).collect();
    let line = |row: &Vec<String>| {
        let pad =
            |(cell, width): (&String, &usize)| format!("{cell}{}", " ".repeat(width.saturating_sub(cell.width())));
        row.iter().zip(&widths).map(pad).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

fn append_to_cell(row: &mut [String], text: &str) {
    if let Some(cell) = row.last_mut() {
        cell.extend(text.chars().filter(|c| !c.is_control()));
    }
}
