//! The one reader for text as people save it: any common encoding, with or without a BOM, and any line end.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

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

/// Text with `\n` for every line end, and the form it came in.
#[derive(Clone, Debug, Default)]
pub struct Decoded {
    pub text: String,
    pub form: Form,
}

/// Reads a text file of at most `limit` bytes.
pub fn read(path: &Path, limit: u64) -> Result<String> {
    Ok(read_decoded(path, limit)?.text)
}

/// Like [`read`], but a missing file is `None`.
pub fn read_optional(path: &Path, limit: u64) -> Result<Option<String>> {
    Ok(read_decoded_optional(path, limit)?.map(|decoded| decoded.text))
}

pub fn read_decoded(path: &Path, limit: u64) -> Result<Decoded> {
    let read = || {
        // Opening a named pipe would wait for ever.
        ensure!(path.metadata()?.is_file(), "it is not a regular file");
        read_stream(File::open(path)?, limit)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_decoded_optional(path: &Path, limit: u64) -> Result<Option<Decoded>> {
    match path.metadata() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        _ => read_decoded(path, limit).map(Some),
    }
}

/// Reads at most `limit` bytes of text from anything, such as standard input.
pub fn read_stream(source: impl Read, limit: u64) -> Result<Decoded> {
    let mut bytes = Vec::new();
    source.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
    let units = [(20, "MiB"), (10, "KiB")];
    let (shift, unit) = units.into_iter().find(|(shift, _)| limit.trailing_zeros() >= *shift).unwrap_or((0, "bytes"));
    ensure!(bytes.len() as u64 <= limit, "it is larger than the limit of {} {unit}; make it smaller", limit >> shift);
    decode(&bytes)
}

pub fn decode(bytes: &[u8]) -> Result<Decoded> {
    let (encoding, bom_length) = detect(bytes);
    let (text, damaged) = encoding.decode_without_bom_handling(&bytes[bom_length..]);
    ensure!(!text.contains('\0'), "it is binary data, or text in an unusual encoding; save it as UTF-8");
    ensure!(!damaged, "it looks like {} text but has bytes that are not; save it as UTF-8", encoding.name());
    let newline = prevailing_newline(&text);
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() };
    Ok(Decoded { text, form: Form { encoding, bom: bom_length > 0, newline } })
}

/// The encoding of `bytes`, and the length of their BOM. They may be just the start of a file.
pub fn detect(bytes: &[u8]) -> (&'static Encoding, usize) {
    if let Some(marked) = Encoding::for_bom(bytes) {
        return marked;
    }
    if let Some(encoding) = unmarked_utf16(bytes) {
        return (encoding, 0);
    }
    match std::str::from_utf8(bytes) {
        Ok(_) => (UTF_8, 0),
        // Real UTF-8 before the fault means a cut or damaged file, not a legacy encoding.
        Err(fault) if count_multibyte(&bytes[..fault.valid_up_to()]) >= 4 => (UTF_8, 0),
        Err(_) => {
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&bytes[..bytes.len().min(1 << 20)], false);
            (detector.guess(None, Utf8Detection::Deny), 0)
        }
    }
}

fn count_multibyte(utf8: &[u8]) -> usize {
    utf8.iter().filter(|&&byte| byte >= 0xC0).count()
}

/// ASCII in UTF-16 has a zero in every other byte.
fn unmarked_utf16(bytes: &[u8]) -> Option<&'static Encoding> {
    let head = &bytes[..bytes.len().min(4096)];
    let zeros = |start: usize| head.iter().skip(start).step_by(2).filter(|&&byte| byte == 0).count();
    let even = zeros(0);
    let odd = zeros(1);
    if even.max(odd) * 8 < head.len() || head.is_empty() {
        return None;
    }
    if odd > even * 4 { Some(UTF_16LE) } else { (even > odd * 4).then_some(UTF_16BE) }
}

fn prevailing_newline(text: &str) -> &'static str {
    let line_feeds = text.matches('\n').count();
    if line_feeds == 0 && text.contains('\r') {
        "\r"
    } else if text.matches("\r\n").count() * 2 > line_feeds {
        "\r\n"
    } else {
        "\n"
    }
}

impl Form {
    /// The bytes of `text`, whose lines end in `\n`, in this form.
    pub fn encode(&self, text: &str) -> Result<Vec<u8>> {
        let mark = if self.bom { "\u{feff}" } else { "" };
        let text = format!("{mark}{}", text.replace('\n', self.newline));
        if self.encoding == UTF_16LE {
            return Ok(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        }
        if self.encoding == UTF_16BE {
            return Ok(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        }
        match self.encoding.encode(&text) {
            (bytes, _, false) => Ok(bytes.into_owned()),
            _ => bail!("the new text has characters that {} cannot hold; save the file as UTF-8", self.encoding.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unicode_form_round_trips() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = ["name: value", "é", "记住", "🙂", "\n", " plain words "];
        for _ in 0..500 {
            let body: String = (0..random.usize(0..30)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let text = format!("first line\n{body}");
            let form = Form {
                encoding: [UTF_8, UTF_16LE, UTF_16BE][random.usize(..3)],
                bom: random.bool(),
                newline: ["\n", "\r\n", "\r"][random.usize(..3)],
            };
            let decoded = decode(&form.encode(&text).unwrap()).unwrap();
            assert_eq!((decoded.text, decoded.form), (text, form));
        }
    }

    #[test]
    fn legacy_encodings_are_recognised() {
        for (encoding, text) in [
            (encoding_rs::WINDOWS_1252, "The café is in Zürich, près de la gare."),
            (encoding_rs::GBK, "用户喜欢简短的回答，住在上海。"),
            (encoding_rs::SHIFT_JIS, "ユーザーは短い答えが好きです。"),
        ] {
            assert_eq!(decode(&encoding.encode(text).0).unwrap().text, text);
        }
    }

    #[test]
    fn binary_data_and_oversized_input_are_refused() {
        assert!(decode(b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0").unwrap_err().to_string().contains("binary"));
        assert!(read_stream(&b"12345"[..], 4).unwrap_err().to_string().contains("limit of 4 bytes"));
        assert_eq!(read_stream(&b"1234"[..], 4).unwrap().text, "1234");
    }
}
