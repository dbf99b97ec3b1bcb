//! A line of styled text. Whatever reaches the terminal goes through here, which strips control characters.

use anstyle::{AnsiColor, Style};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = PLAIN.bold();
pub const DIM: Style = PLAIN.dimmed();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const WARNING: Style = AnsiColor::Yellow.on_default();

/// Chinese and Japanese text may break between any two characters, except before these.
const NEVER_STARTS_A_ROW: &str = "，。、；：！？）》」』”’,.;:!?)";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    spans: Vec<(Style, String)>,
}

/// Control characters, and those that make a terminal show text in another order than it is stored.
pub fn is_unsafe_for_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

impl Line {
    pub fn new(style: Style, text: &str) -> Self {
        Self::default().with(style, text)
    }

    pub fn spaces(count: usize) -> Self {
        Self::new(PLAIN, &" ".repeat(count))
    }

    pub fn with(mut self, style: Style, text: &str) -> Self {
        self.push(style, text);
        self
    }

    pub fn push(&mut self, style: Style, text: &str) {
        if self.spans.last().is_none_or(|(last, _)| *last != style) {
            self.spans.push((style, String::new()));
        }
        let Some((_, span)) = self.spans.last_mut() else { return };
        for c in text.chars() {
            match c {
                '\t' => span.push_str("    "),
                '\n' => span.push(' '),
                c if is_unsafe_for_terminal(c) => {}
                c => span.push(c),
            }
        }
    }

    pub fn then(mut self, more: &Line) -> Self {
        for (style, text) in &more.spans {
            self.push(*style, text);
        }
        self
    }

    pub fn width(&self) -> usize {
        self.cells().map(|(_, cell)| cell.width()).sum()
    }

    pub fn render(&self, styled: bool) -> String {
        let span = |(style, text): &(Style, String)| {
            if styled && !text.is_empty() { format!("{style}{text}{style:#}") } else { text.clone() }
        };
        self.spans.iter().map(span).collect()
    }

    /// At most `width` columns, ending in an ellipsis if something was cut.
    pub fn clip(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let cells: Vec<_> = self.cells().collect();
        let fitting = &cells[..fitting_cells(&cells, width.saturating_sub(1))];
        fitting.iter().copied().collect::<Line>().with(DIM, if width > 0 { "…" } else { "" })
    }

    /// Rows of at most `width` columns, cut wherever the edge falls, as a terminal would.
    pub fn cut(&self, width: usize) -> Vec<Line> {
        let mut rows = Vec::new();
        let mut row = Line::default();
        let mut used = 0;
        for (style, cell) in self.cells() {
            if used > 0 && used + cell.width() > width {
                rows.push(std::mem::take(&mut row));
                used = 0;
            }
            row.push(style, cell);
            used += cell.width();
        }
        rows.push(row);
        rows
    }

    /// Rows of at most `width` columns, broken between words.
    pub fn wrap(&self, width: usize) -> Vec<Line> {
        self.wrap_under(&Line::default(), &Line::default(), width)
    }

    /// Wraps after `marker`, with later rows indented to match it.
    pub fn wrap_hanging(&self, marker: &Line, width: usize) -> Vec<Line> {
        self.wrap_under(marker, &Line::spaces(marker.width()), width)
    }

    /// Wraps with `first` before the first row and `later` before the others.
    pub fn wrap_under(&self, first: &Line, later: &Line, width: usize) -> Vec<Line> {
        let cells: Vec<_> = self.cells().collect();
        let mut rows = Vec::new();
        let mut rest = cells.as_slice();
        loop {
            let margin = if rows.is_empty() { first } else { later };
            let (row, after) = rest.split_at(row_length(rest, width.saturating_sub(margin.width())));
            let end = row.iter().rposition(|(_, cell)| *cell != " ").map_or(0, |last| last + 1);
            rows.push(margin.clone().then(&row[..end].iter().copied().collect()));
            match after.iter().position(|(_, cell)| *cell != " ") {
                Some(next) => rest = &after[next..],
                None => return rows,
            }
        }
    }

    fn cells(&self) -> impl Iterator<Item = (Style, &str)> {
        self.spans.iter().flat_map(|(style, text)| text.graphemes(true).map(|cell| (*style, cell)))
    }
}

impl<'a> FromIterator<(Style, &'a str)> for Line {
    fn from_iter<T: IntoIterator<Item = (Style, &'a str)>>(spans: T) -> Self {
        spans.into_iter().fold(Self::default(), |line, (style, text)| line.with(style, text))
    }
}

/// How many cells go on the next row: at least one, if there is one.
fn row_length(cells: &[(Style, &str)], width: usize) -> usize {
    let overflow = fitting_cells(cells, width);
    if overflow == cells.len() {
        return overflow;
    }
    let may_break = |at: &usize| {
        let before = cells[at - 1].1;
        let after = cells[*at].1;
        let beside_wide = before.width() > 1 || after.width() > 1;
        before == " " || after == " " || (beside_wide && !NEVER_STARTS_A_ROW.contains(after))
    };
    (1..=overflow).rev().find(may_break).unwrap_or(overflow.max(1))
}

/// How many of the first cells fit in `width` columns.
fn fitting_cells(cells: &[(Style, &str)], width: usize) -> usize {
    let mut used = 0;
    for (count, (_, cell)) in cells.iter().enumerate() {
        used += cell.width();
        if used > width {
            return count;
        }
    }
    cells.len()
}
