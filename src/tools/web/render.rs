//! A download as text: what kind of thing it is, and in which charset.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use habitus_config::{clip, text};

use super::fetch::Download;
use super::parser::{self, Format};

/// How far into a document its own declaration of a charset is looked for.
const DECLARATION_BYTES: usize = 4096;
const PDF_MARK: &[u8] = b"%PDF-";

/// HTML as Markdown unless `raw`, a PDF as its text, and any other text as it is.
pub async fn render(download: &Download, raw: bool, limit: Duration) -> Result<String> {
    let Download { url, content_type, body, .. } = download;
    let content_type = content_type.to_ascii_lowercase();
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let mut start = body.windows(PDF_MARK.len()).take(if media_type == "application/pdf" { 1024 } else { 1 });
    if start.any(|bytes| bytes == PDF_MARK) {
        return parser::parse(Format::Pdf, url, body, limit).await;
    }
    let text = decode(body, &content_type);
    if text.contains('\0') {
        let kind = if media_type.is_empty() { "binary data".to_owned() } else { clip::line(media_type, 80) };
        bail!("it is {kind} ({} bytes), not text; to save it, download it with a command", body.len());
    }
    if raw || !is_html(media_type, &text) {
        return Ok(if text.contains("\r\n") { text.replace("\r\n", "\n") } else { text });
    }
    let markdown = parser::parse(Format::Html, url, text.as_bytes(), limit).await?;
    ensure!(!markdown.is_empty(), "the page has no text; it may need JavaScript, so try a browser, or `raw`");
    Ok(markdown)
}

fn is_html(media_type: &str, text: &str) -> bool {
    let start = clip::head(text.trim_start(), 15).to_ascii_lowercase();
    match media_type {
        // Many servers call everything HTML, JSON and CSV included.
        "text/html" => clip::head(text, 65_536).contains('<') && !is_json(text),
        "application/xhtml+xml" => true,
        "" | "application/octet-stream" => start.starts_with("<!doctype html") || start.starts_with("<html"),
        _ => false,
    }
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// By the BOM, else the header, else the document's own declaration, else a guess.
fn decode(body: &[u8], content_type: &str) -> String {
    let head = String::from_utf8_lossy(&body[..body.len().min(DECLARATION_BYTES)]).to_ascii_lowercase();
    let in_document = || {
        let mut tags = head.split('<').filter_map(|rest| rest.split('>').next());
        let declared = tags.find_map(|tag| match tag.split_whitespace().next()? {
            "meta" => labelled(tag, "charset"),
            "?xml" => labelled(tag, "encoding"),
            _ => None,
        });
        // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
        declared.map(Encoding::output_encoding)
    };
    let guess = || text::detect(body).0;
    let is_utf8 = std::str::from_utf8(body).is_ok();
    let encoding = match labelled(content_type, "charset").or_else(in_document) {
        // Servers' defaults are often wrong, and text in another charset is hardly ever valid UTF-8 by chance.
        Some(declared) if declared.is_single_byte() && is_utf8 => UTF_8,
        Some(declared) if declared != UTF_8 || is_mostly_utf8(body) => declared,
        _ => guess(),
    };
    encoding.decode(body).0.into_owned()
}

/// A page may have a few stray bytes, as where an excerpt was cut inside a character.
fn is_mostly_utf8(body: &[u8]) -> bool {
    let good: usize = body.utf8_chunks().map(|chunk| chunk.valid().chars().filter(|c| !c.is_ascii()).count()).sum();
    good >= 2 * body.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count()
}

fn labelled(text: &str, key: &str) -> Option<&'static Encoding> {
    let value = text.split_once(key)?.1.trim_start().strip_prefix('=')?.trim_start_matches([' ', '"', '\'']);
    Encoding::for_label_no_replacement(value.split([' ', '"', '\'', ';', '/']).next()?.as_bytes())
}
