//! Emphasis, code and links within one line.

use anstyle::Style;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::cli::chat::line::{ACCENT, DIM, Line, PLAIN};

/// A word before the text keeps the parser from taking its start for a block of some kind.
const LEAD: &str = "x ";

/// Without `styled`, the marks that a style would have replaced are kept.
pub fn render(text: &str, base: Style, styled: bool) -> Line {
    let source = format!("{LEAD}{}", text.trim());
    let mark = |mark: &'static str| if styled { "" } else { mark };
    let mut line = Line::default();
    let mut lead = LEAD;
    let mut styles = Vec::new();
    let mut links = Vec::new();
    for (event, range) in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter() {
        let style = styles.last().copied().unwrap_or(base);
        match event {
            Event::Text(text) => {
                line.push(style, text.strip_prefix(lead).unwrap_or_default());
                lead = "";
            }
            Event::Code(code) => {
                let style = style.fg_color(ACCENT.get_fg_color());
                line.push(style, &format!("{tick}{code}{tick}", tick = mark("`")));
            }
            Event::InlineHtml(tag) if matches!(&*tag, "<br>" | "<br/>" | "<br />") => line.push(style, " "),
            Event::InlineHtml(text) | Event::Html(text) => line.push(style, &text),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                // The address is always shown, so that a link cannot hide where it leads.
                let written = &source[range];
                let is_own_label = written.starts_with('<') || written.starts_with(&format!("[{dest_url}]"));
                links.push(Some(dest_url).filter(|url| !is_own_label && !url.is_empty()));
                styles.push(style.underline());
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                styles.pop();
                if let Some(url) = links.pop().flatten() {
                    line.push(DIM, &format!(" ({url})"));
                }
            }
            Event::Start(tag) => {
                let (added, sign) = emphasis(tag.to_end());
                styles.push(style.effects(style.get_effects() | added.get_effects()));
                line.push(style, mark(sign));
            }
            Event::End(tag) => {
                styles.pop();
                line.push(style, mark(emphasis(tag).1));
            }
            _ => {}
        }
    }
    line
}

fn emphasis(tag: TagEnd) -> (Style, &'static str) {
    match tag {
        TagEnd::Strong => (PLAIN.bold(), "**"),
        TagEnd::Emphasis => (PLAIN.italic(), "*"),
        TagEnd::Strikethrough => (PLAIN.strikethrough(), "~~"),
        _ => (PLAIN, ""),
    }
}

/// What would close the code or bold text that is open, so that half of it is shown as all of it will be.
pub fn close_open_marks(text: &str) -> String {
    let text = text.trim_end();
    if text.matches('`').count() % 2 == 1 {
        return text.strip_suffix('`').map_or_else(|| format!("{text}`"), str::to_owned);
    }
    let bare = text.trim_end_matches('*').trim_end();
    if bare.matches("**").count() % 2 == 1 {
        format!("{bare}**")
    } else {
        text.strip_suffix(" **").unwrap_or(text).to_owned()
    }
}
