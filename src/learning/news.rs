//! Telling the person what was learned. The outer loop's functions return such news as short clauses.

use habitus_config::{Secrets, clip};

use crate::link::Link;
use crate::protocol::Event;

const LONGEST_NEWS: usize = 600;

/// Says it all in one line, or nothing if there is no news.
pub fn announce(secrets: &Secrets, link: &Link, mut news: Vec<String>) {
    news.retain(|item| !item.is_empty());
    if news.is_empty() {
        return;
    }
    let mut text = clip::line(&secrets.mask(&news.join("; ")), LONGEST_NEWS);
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    tracing::info!("learning: {text}");
    link.emit(Event::Learned { text });
}
