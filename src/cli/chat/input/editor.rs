//! The message being typed.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{Key, MESSAGE_LIMIT};
use crate::cli::chat::line::{Line, PLAIN, drives_terminal};

#[derive(Default)]
pub struct Editor {
    text: String,
    /// A byte offset, always between characters.
    cursor: usize,
    /// What was last cut, for Ctrl-Y.
    cut: String,
}

impl Editor {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Gives the text that was there.
    pub fn replace(&mut self, text: String) -> String {
        self.cursor = text.len();
        std::mem::replace(&mut self.text, text)
    }

    /// False if the message would be too long, in which case it is unchanged.
    pub fn insert(&mut self, text: &str) -> bool {
        let text: String = text.chars().filter(|c| matches!(c, '\n' | '\t') || !drives_terminal(*c)).collect();
        let fits = self.text.len() + text.len() <= MESSAGE_LIMIT;
        if fits {
            self.text.insert_str(self.cursor, &text);
            self.cursor += text.len();
        }
        fits
    }

    /// Turns a backslash that ends the message into a new line, if there is one.
    pub fn continue_line(&mut self) -> bool {
        let continues = self.cursor == self.text.len() && self.text.ends_with('\\');
        if continues {
            self.text.replace_range(self.cursor - 1.., "\n");
        }
        continues
    }

    /// False if the key means nothing here, as with Up on the first line.
    pub fn edit(&mut self, key: &Key) -> bool {
        let cursor = self.cursor;
        let line = self.line_at(self.cursor);
        match key {
            Key::Newline => return self.insert("\n"),
            Key::Control('y') => return self.insert(&self.cut.clone()),
            Key::Left => self.cursor = self.previous(),
            Key::Right => self.cursor = self.next(),
            Key::WordLeft => self.cursor = self.word_start(),
            Key::WordRight => self.cursor = self.word_end(),
            Key::Home => self.cursor = line.start,
            Key::End => self.cursor = line.end,
            Key::Up if line.start > 0 => self.move_to(self.line_at(line.start - 1)),
            Key::Down if line.end < self.text.len() => self.move_to(self.line_at(line.end + 1)),
            Key::Backspace => drop(self.remove(self.previous()..cursor)),
            Key::Delete | Key::Control('d') => drop(self.remove(cursor..self.next())),
            Key::DeleteWordLeft => self.cut = self.remove(self.word_start()..cursor),
            Key::DeleteWordRight => self.cut = self.remove(cursor..self.word_end()),
            Key::Control('u') => self.cut = self.remove(line.start.min(self.previous())..cursor),
            Key::Control('k') => self.cut = self.remove(cursor..line.end.max(self.next())),
            Key::Control('c') => self.cut = self.remove(0..self.text.len()),
            _ => return false,
        }
        true
    }

    /// At most `height` rows around the cursor, and the cursor's row and column among them.
    pub fn layout(&self, width: usize, height: usize) -> (Vec<Line>, (usize, usize)) {
        let mut starts = vec![0];
        let mut used = 0;
        let mut cursor = (0, 0);
        for (at, cell) in self.text.grapheme_indices(true).chain([(self.text.len(), " ")]) {
            let size = if cell == "\t" { 4 } else { cell.width() };
            if used > 0 && used + size > width {
                starts.push(at);
                used = 0;
            }
            if at <= self.cursor {
                cursor = (starts.len() - 1, used);
            }
            used += size;
            if cell == "\n" {
                starts.push(at + 1);
                used = 0;
            }
        }
        let first = cursor.0.saturating_sub(height / 2).min(starts.len().saturating_sub(height));
        starts.push(self.text.len());
        let row = |ends: &[usize]| Line::new(PLAIN, self.text[ends[0]..ends[1]].trim_end_matches('\n'));
        (starts.windows(2).skip(first).take(height).map(row).collect(), (cursor.0 - first, cursor.1))
    }

    fn remove(&mut self, range: Range<usize>) -> String {
        self.cursor = range.start;
        self.text.drain(range).collect()
    }

    fn previous(&self) -> usize {
        self.cursor - self.text[..self.cursor].graphemes(true).next_back().map_or(0, str::len)
    }

    fn next(&self) -> usize {
        self.cursor + self.text[self.cursor..].graphemes(true).next().map_or(0, str::len)
    }

    fn word_start(&self) -> usize {
        self.text[..self.cursor].unicode_word_indices().next_back().map_or(0, |(at, _)| at)
    }

    fn word_end(&self) -> usize {
        let word = self.text[self.cursor..].unicode_word_indices().next();
        word.map_or(self.text.len(), |(at, word)| self.cursor + at + word.len())
    }

    fn line_at(&self, at: usize) -> Range<usize> {
        let start = self.text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        start..self.text[at..].find('\n').map_or(self.text.len(), |newline| at + newline)
    }

    /// Keeps the column.
    fn move_to(&mut self, line: Range<usize>) {
        let column = self.text[self.line_at(self.cursor).start..self.cursor].width();
        let mut used = 0;
        let beyond = self.text[line.clone()].grapheme_indices(true).find(|(_, cell)| {
            used += cell.width();
            used > column
        });
        self.cursor = beyond.map_or(line.end, |(at, _)| line.start + at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_keys_keep_the_cursor_within_the_rows() {
        use Key::*;
        let keys = [Newline, Left, Right, Up, Down, Home, End, WordLeft, WordRight, Backspace, Delete, DeleteWordLeft];
        let keys = [&keys[..], &[DeleteWordRight, Control('u'), Control('k'), Control('y')]].concat();
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100 {
            let mut editor = Editor::default();
            for _ in 0..60 {
                editor.insert(random.choice(["", "word ", "记", "👩‍👧", "\u{301}", "\t", "\u{1b}"]).unwrap());
                editor.edit(random.choice(&keys).unwrap());
                let width = random.usize(5..30);
                let height = random.usize(1..5);
                let (rows, (row, column)) = editor.layout(width, height);
                assert!(row < rows.len() && rows.len() <= height && column < width, "{:?}", editor.text);
            }
        }
    }
}
