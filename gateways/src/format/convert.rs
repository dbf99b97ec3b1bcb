//! Markdown to a platform's own markup.

use std::ops::Range;

use pulldown_cmark::{Event, Tag};

use super::{Dialect, defuse, parser, table};

/// Lists and quotes nested deeper than this are indented no further.
const DEEPEST_INDENT: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Bold,
    Italic,
    Struck,
    Code,
    Block,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub style: Style,
    /// In bytes.
    pub range: Range<usize>,
}

/// What is left to do when an element ends.
enum OpenElement {
    Styled(Style, usize),
    Link(&'static str),
    /// A link whose address follows its label, which started at this offset.
    Address(String, usize),
    /// With its next item's number, if it has numbers.
    List(Option<u64>),
    Other,
}

struct Writer {
    dialect: Dialect,
    out: String,
    spans: Vec<Span>,
    open: Vec<OpenElement>,
    /// Line ends that are written only if more text follows.
    pending_line_ends: usize,
    list_depth: usize,
    /// Platforms refuse a style or link inside itself, and marks that toggle would end it.
    styles: Vec<Style>,
    in_link: bool,
    after_marker: bool,
}

pub fn convert(markdown: &str, dialect: Dialect) -> (String, Vec<Span>) {
    let mut writer = Writer {
        dialect,
        out: String::new(),
        spans: Vec::new(),
        open: Vec::new(),
        pending_line_ends: 0,
        list_depth: 0,
        styles: Vec::new(),
        in_link: false,
        after_marker: false,
    };
    let mut events = pulldown_cmark::TextMergeStream::new(parser(markdown));
    while let Some(event) = events.next() {
        match event {
            Event::Start(Tag::Table(_)) => writer.block(&table::as_text(&mut events)),
            Event::Start(Tag::CodeBlock(_)) => {
                let lines = events.by_ref().map_while(|event| match event {
                    Event::Text(text) => Some(text.into_string()),
                    _ => None,
                });
                writer.block(&lines.collect::<String>());
            }
            Event::Start(tag) => writer.start(tag),
            Event::End(_) => writer.end(),
            Event::Code(code) => writer.styled_text(Style::Code, &code),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => writer.text(&text),
            Event::SoftBreak | Event::HardBreak => writer.pending_line_ends = 1,
            Event::Rule => {
                writer.gap(2);
                writer.text("———");
            }
            _ => {}
        }
    }
    (writer.out, writer.spans)
}

impl Writer {
    fn start(&mut self, tag: Tag) {
        let open = match tag {
            Tag::Strong => self.begin(Style::Bold),
            Tag::Emphasis => self.begin(Style::Italic),
            Tag::Strikethrough => self.begin(Style::Struck),
            Tag::Heading { .. } => {
                self.gap(2);
                self.begin(Style::Bold)
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } if !self.in_link => self.link(&dest_url),
            Tag::List(first) => {
                self.gap(if self.list_depth == 0 { 2 } else { 1 });
                self.list_depth += 1;
                OpenElement::List(first)
            }
            Tag::Item => self.item(),
            Tag::BlockQuote(_) => {
                self.gap(2);
                self.marker("> ")
            }
            Tag::Paragraph | Tag::HtmlBlock => {
                self.gap(if self.list_depth == 0 { 2 } else { 1 });
                OpenElement::Other
            }
            _ => OpenElement::Other,
        };
        self.open.push(open);
    }

    fn end(&mut self) {
        match self.open.pop() {
            Some(OpenElement::Styled(style, start)) => {
                self.styles.pop();
                self.spans.push(Span { style, range: start..self.out.len() });
                self.out.push_str(self.dialect.marks(style).1);
            }
            Some(OpenElement::Link(closing)) => {
                self.in_link = false;
                self.out.push_str(closing);
            }
            Some(OpenElement::Address(address, label)) => {
                self.in_link = false;
                if !address.is_empty() && self.out[label..] != self.dialect.escape(&address) {
                    self.text(&format!(" ({address})"));
                }
            }
            Some(OpenElement::List(_)) => self.list_depth -= 1,
            Some(OpenElement::Other) | None => {}
        }
    }

    fn begin(&mut self, style: Style) -> OpenElement {
        if self.styles.contains(&style) {
            return OpenElement::Other;
        }
        self.styles.push(style);
        self.markup(self.dialect.marks(style).0);
        OpenElement::Styled(style, self.out.len())
    }

    fn link(&mut self, address: &str) -> OpenElement {
        self.in_link = true;
        let (opening, closing) = self.dialect.link(address).unzip();
        self.markup(&opening.unwrap_or_default());
        closing.map_or_else(|| OpenElement::Address(address.to_owned(), self.out.len()), OpenElement::Link)
    }

    fn item(&mut self) -> OpenElement {
        self.after_marker = false;
        self.gap(1);
        let space = if self.dialect == Dialect::Html { "\u{a0}\u{a0}" } else { "  " };
        let indent = space.repeat(self.list_depth.saturating_sub(1).min(DEEPEST_INDENT));
        let marker = match self.open.last_mut() {
            Some(OpenElement::List(Some(next))) => {
                let number = *next;
                *next += 1;
                format!("{indent}{number}. ")
            }
            _ => format!("{indent}• "),
        };
        self.marker(&marker)
    }

    fn marker(&mut self, marker: &str) -> OpenElement {
        self.text(marker);
        self.after_marker = true;
        OpenElement::Other
    }

    fn block(&mut self, code: &str) {
        self.gap(2);
        self.styled_text(Style::Block, code.trim_end_matches('\n'));
        self.pending_line_ends = 1;
    }

    fn styled_text(&mut self, style: Style, text: &str) {
        let open = self.begin(style);
        self.open.push(open);
        self.out.push_str(&self.dialect.escape(&defuse::mentions(text)));
        self.end();
    }

    fn gap(&mut self, lines: usize) {
        if !self.out.is_empty() && !self.after_marker {
            self.pending_line_ends = self.pending_line_ends.max(lines);
        }
    }

    fn text(&mut self, text: &str) {
        // Entities such as `&#13;` become characters only in the parser.
        let escaped = self.dialect.escape(&defuse::mentions(&super::printable(text)));
        self.markup(&escaped.replace('\n', self.dialect.line_end()));
    }

    fn markup(&mut self, markup: &str) {
        let lines = std::mem::take(&mut self.pending_line_ends);
        self.out.push_str(&self.dialect.line_end().repeat(lines));
        self.out.push_str(markup);
        self.after_marker = false;
    }
}
