//! Markdown as it streams. Only whole source lines are final, so how the text was chunked makes no difference.

mod inline;
mod table;
#[cfg(test)]
mod tests;

use super::line::{ACCENT, BOLD, DIM, Line, PLAIN, is_unsafe_for_terminal};

/// The unfinished line or table is drawn again for every frame, so each is broken off at a size.
const LONGEST_LINE: usize = 16 * 1024;
const LARGEST_TABLE: usize = 32 * 1024;

#[derive(Clone, Default)]
pub struct Markdown {
    pub width: usize,
    styled: bool,
    unfinished: String,
    block: Block,
    /// A blank line is due before whatever comes next.
    gap: bool,
    begun: bool,
}

#[derive(Clone, Default)]
enum Block {
    #[default]
    Prose,
    Code {
        fence: String,
        indent: usize,
    },
    /// A line that is a table's header if a rule follows it.
    Header(String),
    Table {
        header: String,
        rule: String,
        rows: Vec<String>,
    },
}

impl Markdown {
    pub fn new(width: usize, styled: bool) -> Self {
        Self { width, styled, ..Self::default() }
    }

    /// Gives the rows that this text has made final.
    pub fn push(&mut self, text: &str) -> Vec<Line> {
        let mut rows = Vec::new();
        for c in text.chars() {
            if c == '\n' || self.unfinished.len() >= LONGEST_LINE {
                let line = std::mem::take(&mut self.unfinished);
                self.add_line(&line, &mut rows);
            }
            if c == '\t' || !is_unsafe_for_terminal(c) {
                self.unfinished.push(c);
            }
        }
        rows
    }

    /// Gives the remaining rows, and starts afresh.
    pub fn finish(&mut self) -> Vec<Line> {
        let mut rows = if self.unfinished.is_empty() { Vec::new() } else { self.push("\n") };
        self.end_block(&mut rows);
        *self = Self::new(self.width, self.styled);
        rows
    }

    /// How the rows that are not yet final look so far.
    pub fn preview(&self) -> Vec<Line> {
        let mut copy = self.clone();
        if !matches!(self.block, Block::Code { .. }) && fence_of(&self.unfinished).is_none() {
            copy.unfinished = inline::close_open_marks(&self.unfinished);
        }
        copy.finish()
    }

    /// Whether any row has been made final since the last `finish`.
    pub fn has_begun(&self) -> bool {
        self.begun
    }

    fn add_line(&mut self, line: &str, rows: &mut Vec<Line>) {
        match &mut self.block {
            Block::Code { fence, indent } => {
                // Code is left for the terminal to wrap, so that it can be copied whole.
                if fence_of(line).is_some_and(|closing| closing == line.trim() && closing.starts_with(&**fence)) {
                    rows.push(Line::new(DIM, line.trim()));
                    self.block = Block::Prose;
                } else {
                    rows.push(Line::new(ACCENT, &line[indent_of(line).min(*indent)..]));
                }
                return;
            }
            Block::Header(header) if table::is_rule_under(header, line) => {
                self.block = Block::Table { header: header.clone(), rule: line.to_owned(), rows: Vec::new() };
                return;
            }
            Block::Table { header, rule, rows: body } if line.contains('|') => {
                if body.iter().map(String::len).sum::<usize>() < LARGEST_TABLE {
                    body.push(line.to_owned());
                    return;
                }
                let rest = Block::Table { header: header.clone(), rule: rule.clone(), rows: vec![line.to_owned()] };
                self.end_block(rows);
                self.block = rest;
                self.gap = true;
                return;
            }
            _ => self.end_block(rows),
        }
        if line.trim().is_empty() {
            self.gap = true;
        } else if let Some(fence) = fence_of(line) {
            self.emit(vec![Line::new(DIM, line.trim())], rows);
            self.block = Block::Code { fence: fence.to_owned(), indent: indent_of(line) };
        } else if line.contains('|') {
            self.block = Block::Header(line.to_owned());
        } else {
            self.emit(self.prose(line), rows);
        }
    }

    fn end_block(&mut self, rows: &mut Vec<Line>) {
        match std::mem::take(&mut self.block) {
            Block::Header(line) => self.emit(self.prose(&line), rows),
            Block::Table { header, rule, rows: body } => {
                self.emit(table::render(&header, &rule, &body, self.width, self.styled), rows);
            }
            Block::Prose | Block::Code { .. } => {}
        }
    }

    fn emit(&mut self, new: Vec<Line>, rows: &mut Vec<Line>) {
        if self.gap && self.begun {
            rows.push(Line::default());
        }
        self.gap = false;
        self.begun = true;
        rows.extend(new);
    }

    /// A line of a paragraph, heading or list, at any depth of quotation.
    fn prose(&self, line: &str) -> Vec<Line> {
        let deepest = self.width / 3;
        let mut margin = Line::default();
        let mut text = line;
        while let Some(quoted) = text.trim_start().strip_prefix('>').filter(|_| margin.width() < deepest) {
            margin.push(DIM, "│ ");
            text = quoted.strip_prefix(' ').unwrap_or(quoted);
        }
        let indent = text[..text.len() - text.trim_start().len()].chars().map(|c| if c == '\t' { 4 } else { 1 });
        let indent = indent.sum::<usize>().min(deepest.saturating_sub(margin.width()));
        let margin = margin.then(&Line::spaces(indent));
        let text = text.trim();
        if is_rule(text) {
            let length = self.width.saturating_sub(margin.width()).min(40);
            return vec![margin.with(DIM, &"─".repeat(length))];
        }
        let (marker, style, text) = match (heading(text), list_item(text)) {
            (Some((hashes, title)), _) => {
                let style = if hashes.len() <= 2 { BOLD.underline() } else { BOLD };
                (if self.styled { String::new() } else { format!("{hashes} ") }, style, title)
            }
            (_, Some((marker, item))) => (marker, PLAIN, item),
            _ => (String::new(), PLAIN, text),
        };
        let marker = Line::new(DIM, &marker);
        let first = margin.clone().then(&marker);
        let later = margin.then(&Line::spaces(marker.width()));
        inline::render(text, style, self.styled).wrap_under(&first, &later, self.width)
    }
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn fence_of(line: &str) -> Option<&str> {
    let line = line.trim();
    let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let (fence, info) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (fence.len() >= 3 && !info.contains('`')).then_some(fence)
}

fn is_rule(text: &str) -> bool {
    ['-', '*', '_']
        .into_iter()
        .any(|mark| text.matches(mark).count() >= 3 && text.chars().all(|c| c == mark || c == ' '))
}

fn heading(text: &str) -> Option<(&str, &str)> {
    text.split_once(' ').filter(|(hashes, _)| hashes.len() <= 6 && hashes.chars().all(|c| c == '#'))
}

fn list_item(text: &str) -> Option<(String, &str)> {
    let (marker, item) = text.split_once([' ', '\t'])?;
    if matches!(marker, "-" | "*" | "+") {
        let boxes = [("[ ] ", "☐ "), ("[x] ", "☑ "), ("[X] ", "☑ "), ("", "• ")];
        return boxes.into_iter().find_map(|(sign, shown)| Some((shown.to_owned(), item.strip_prefix(sign)?)));
    }
    let number = marker.strip_suffix(['.', ')'])?;
    ((1..=4).contains(&number.len()) && number.chars().all(|c| c.is_ascii_digit()))
        .then(|| (format!("{marker} "), item))
}
