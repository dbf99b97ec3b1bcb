//! Cutting Markdown into messages.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use super::Layout;

/// Where a cut is best made, best first.
const BREAK_POINTS: [&[&str]; 4] = [&["\n\n"], &["\n"], &[". ", "。", "! ", "！", "? ", "？"], &[" ", "，", "、"]];

/// No more Markdown than this, for each unit of a message's size, is tried as one message.
const SOURCE_BYTES_PER_UNIT: usize = 4;

struct Fence {
    /// From its first line to its last.
    range: Range<usize>,
    /// The lines between those.
    body: Range<usize>,
    opening: String,
    closing: String,
}

struct Source<'a> {
    text: String,
    fences: Vec<Fence>,
    layout: &'a Layout,
}

/// Pieces of Markdown that each fit once converted. A code block is cut only if no message can hold it, and is then
/// closed and opened again. Blank text gives none.
pub fn split(markdown: &str, layout: &Layout) -> Vec<String> {
    let markdown = markdown.trim();
    if markdown.len() <= layout.size * SOURCE_BYTES_PER_UNIT && layout.fits(markdown) {
        return if markdown.is_empty() { Vec::new() } else { vec![markdown.to_owned()] };
    }
    let source = Source::new(markdown, layout);
    let mut pieces = Vec::new();
    let mut start = 0;
    while start < source.text.len() {
        let end = source.cut(start);
        pieces.push(source.piece(start..end));
        start = end;
    }
    pieces.retain(|piece| !piece.trim().is_empty());
    pieces
}

impl<'a> Source<'a> {
    /// Fence lines lose their indent, since the list around them may end up in another message.
    fn new(markdown: &str, layout: &'a Layout) -> Self {
        let mut text = String::new();
        let mut fences = Vec::new();
        let mut open = None::<Fence>;
        for line in markdown.lines() {
            let start = text.len();
            let bare = line.trim();
            let sign = bare.chars().next().filter(|sign| matches!(sign, '`' | '~')).unwrap_or('`');
            let (signs, language) = bare.split_at(bare.len() - bare.trim_start_matches(sign).len());
            match open.take() {
                Some(mut fence) if language.is_empty() && signs.starts_with(&fence.closing) => {
                    text.extend([bare, "\n"]);
                    fence.body.end = start;
                    fence.range.end = text.len();
                    fences.push(fence);
                }
                None if (3..=12).contains(&signs.len()) && !language.contains('`') && language.len() <= 24 => {
                    text.extend([bare, "\n"]);
                    let opening = bare.to_owned();
                    let closing = signs.to_owned();
                    open = Some(Fence { range: start..usize::MAX, body: text.len()..usize::MAX, opening, closing });
                }
                unchanged => {
                    text.extend([line, "\n"]);
                    open = unchanged;
                }
            }
        }
        fences.extend(open);
        Self { text, fences, layout }
    }

    fn fence_around(&self, at: usize) -> Option<&Fence> {
        let later = self.fences.partition_point(|fence| fence.range.start < at);
        self.fences[..later].last().filter(|fence| at < fence.range.end)
    }

    fn piece(&self, range: Range<usize>) -> String {
        let opening = self.fence_around(range.start).map(|fence| format!("{}\n", fence.opening)).unwrap_or_default();
        let closing = self.fence_around(range.end).map(|fence| format!("\n{}", fence.closing)).unwrap_or_default();
        let text = self.text[range].trim_end_matches('\n');
        format!("{opening}{}{closing}", if opening.is_empty() { text.trim_start_matches('\n') } else { text })
    }

    fn fits(&self, range: Range<usize>) -> bool {
        range.len() <= self.layout.size * SOURCE_BYTES_PER_UNIT && self.layout.fits(&self.piece(range))
    }

    /// Where the piece that begins at `start` ends.
    fn cut(&self, start: usize) -> usize {
        if self.fits(start..self.text.len()) {
            return self.text.len();
        }
        let window = &self.text[start..self.text.floor_char_boundary(start + self.layout.size * SOURCE_BYTES_PER_UNIT)];
        let on_a_fence_line = |at: usize| self.fence_around(at).is_some_and(|f| at <= f.body.start || at >= f.body.end);
        // The window's own end may be inside a character as people see it, so only starts are taken.
        let starts = window.grapheme_indices(true).skip(1).map(|(at, _)| start + at);
        let mut ends: Vec<usize> = starts.filter(|at| !on_a_fence_line(*at)).collect();
        if !ends.first().is_some_and(|end| self.fits(start..*end)) {
            ends = window.char_indices().map(|(at, character)| start + at + character.len_utf8()).collect();
        }
        // Cutting inside markup changes its length, so a longer piece may fit where a shorter does not.
        let fitting = ends.partition_point(|end| self.fits(start..*end)).max(1);
        let ends = &ends[..fitting];
        let before_code = self.fence_around(ends[fitting - 1]).filter(|fence| {
            fence.range.start > start && self.fits(fence.range.start..fence.range.end.min(self.text.len()))
        });
        let is_after = |pauses: &[&str], end: usize| pauses.iter().any(|pause| self.text[..end].ends_with(pause));
        let at_pause = |pauses: &&[&str]| ends[fitting / 2..].iter().copied().rfind(|end| is_after(pauses, *end));
        let preferred =
            before_code.map(|fence| fence.range.start).into_iter().chain(BREAK_POINTS.iter().filter_map(at_pause));
        preferred.chain(ends.iter().rev().copied()).find(|end| self.fits(start..*end)).unwrap_or(ends[0])
    }
}
