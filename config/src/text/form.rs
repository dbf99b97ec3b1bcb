//! Saving text the way that a file was saved.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use similar::{Algorithm, DiffTag};

/// Past this, lines whose ends differ from most of the file's may get the usual ending.
const DIFF_TIME_LIMIT: Duration = Duration::from_secs(2);

/// How a file was saved, so that an edit can be saved the same way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Form {
    pub encoding: &'static Encoding,
    pub bom: bool,
    pub newline: &'static str,
}

impl Default for Form {
    fn default() -> Self {
        Self { encoding: UTF_8, bom: false, newline: "\n" }
    }
}

impl Form {
    /// The bytes of `text`, whose lines end in `\n`, in this form.
    pub fn encode(&self, text: &str) -> Result<Vec<u8>> {
        let mark = if self.bom { "\u{feff}" } else { "" };
        let text = format!("{mark}{}", text.replace('\n', self.newline));
        // encoding_rs reads UTF-16, but does not write it.
        if self.encoding == UTF_16LE {
            return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        }
        if self.encoding == UTF_16BE {
            return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        let (bytes, _, lost_characters) = self.encoding.encode(&text);
        let name = self.encoding.name();
        ensure!(!lost_characters, "the new text has characters that {name} cannot hold; save the file as UTF-8");
        Ok(bytes.into_owned())
    }
}

/// The bytes of a file once its text is `edited`. Every line that is unchanged keeps its bytes, even if the file's line
/// ends are mixed, and a line that is changed in place keeps its end.
pub fn encode_like(original: &[u8], edited: &str) -> Result<Vec<u8>> {
    let (old, form) = super::decode_keeping_line_ends(original, None)?;
    let verbatim = Form { newline: "\n", ..form };
    // Some legacy encodings have two codes for one character, and only one of them is ever written.
    ensure!(
        verbatim.encode(&old).is_ok_and(|bytes| bytes == original),
        "saving it as {} would change bytes that were not edited; save it as UTF-8 first",
        form.encoding.name()
    );
    let plain = super::with_plain_line_ends(old.clone());
    if old == plain.replace('\n', form.newline) {
        return form.encode(edited);
    }

    let plain_lines: Vec<&str> = plain.split_inclusive('\n').collect();
    let edited_lines: Vec<&str> = edited.split_inclusive('\n').collect();
    let old_lines = lines_with_their_ends(&old);
    let deadline = Some(Instant::now() + DIFF_TIME_LIMIT);
    let mut mixed = String::new();
    for step in similar::capture_diff_slices_deadline(Algorithm::Myers, &plain_lines, &edited_lines, deadline) {
        match step.as_tag_tuple() {
            (DiffTag::Equal, kept, _) => mixed += &old_lines[kept].concat(),
            (DiffTag::Replace, replaced, added) if replaced.len() == added.len() => {
                for (old_line, new_line) in old_lines[replaced].iter().zip(&edited_lines[added]) {
                    mixed += &new_line.replace('\n', line_end_of(old_line).unwrap_or(form.newline));
                }
            }
            (_, _, added) => mixed += &edited_lines[added].concat().replace('\n', form.newline),
        }
    }
    verbatim.encode(&mixed)
}

fn line_end_of(line: &str) -> Option<&'static str> {
    ["\r\n", "\n", "\r"].into_iter().find(|end| line.ends_with(end))
}

fn lines_with_their_ends(mut text: &str) -> Vec<&str> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let length = match text.find(['\r', '\n']) {
            Some(end) if text[end..].starts_with("\r\n") => end + 2,
            Some(end) => end + 1,
            None => text.len(),
        };
        lines.push(&text[..length]);
        text = &text[length..];
    }
    lines
}

pub(super) fn prevailing_newline(text: &str) -> &'static str {
    let line_feeds = text.matches('\n').count();
    if line_feeds == 0 && text.contains('\r') {
        "\r"
    } else if text.matches("\r\n").count() * 2 > line_feeds {
        "\r\n"
    } else {
        "\n"
    }
}
