//! Which encoding some bytes are in. encoding_rs reads BOMs and labels, and chardetng tells legacy encodings apart.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// How far into the bytes a declaration, or the zeros of UTF-16, are looked for.
const START_BYTES: usize = 4096;
const MOST_BYTES_FOR_A_GUESS: usize = 1 << 20;

/// The encoding of `bytes`, and the length of their BOM. They may be just the start of a file.
pub fn detect(bytes: &[u8]) -> (&'static Encoding, usize) {
    Encoding::for_bom(bytes).unwrap_or_else(|| (without_bom(bytes, None), 0))
}

/// Servers and mail programs often declare the wrong encoding, so `declared` must fit the bytes.
pub(super) fn without_bom(bytes: &[u8], declared: Option<&'static Encoding>) -> &'static Encoding {
    // Any bytes fit a single-byte encoding, so for one of those it proves nothing.
    if let Some(declared) = declared
        && !declared.is_single_byte()
        && declared.decode_without_bom_handling_and_without_replacement(bytes).is_some()
    {
        return declared;
    }
    if let Some(encoding) = utf16_by_its_zeros(bytes) {
        return encoding;
    }
    if is_mostly_utf8(bytes) {
        return UTF_8;
    }
    declared.filter(|declared| *declared != UTF_8).unwrap_or_else(|| {
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        detector.feed(&bytes[..bytes.len().min(MOST_BYTES_FOR_A_GUESS)], false);
        detector.guess(None, Utf8Detection::Deny)
    })
}

/// ASCII in UTF-16 has a zero in every other byte. chardetng never answers UTF-16.
fn utf16_by_its_zeros(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = &bytes[..bytes.len().min(START_BYTES)];
    let zeros_from = |first: usize| start.iter().skip(first).step_by(2).filter(|byte| **byte == 0).count();
    let stand_out = |these: usize, others: usize| these * 8 >= start.len() && these > others * 4;
    let even = zeros_from(0);
    let odd = zeros_from(1);
    if stand_out(odd, even) { Some(UTF_16LE) } else { stand_out(even, odd).then_some(UTF_16BE) }
}

/// One stray byte, as in a log that was cut inside a character, would make chardetng rule UTF-8 out.
fn is_mostly_utf8(bytes: &[u8]) -> bool {
    if str::from_utf8(bytes).is_ok() {
        return true;
    }
    let mut beyond_ascii = 0;
    let mut faults = 0;
    for chunk in bytes.utf8_chunks() {
        beyond_ascii += chunk.valid().chars().filter(|c| !c.is_ascii()).count();
        faults += usize::from(!chunk.invalid().is_empty());
    }
    beyond_ascii >= 2 * faults
}

/// An encoding that was named along with some bytes.
#[derive(Clone, Copy, Debug)]
pub struct Charset(pub(super) &'static Encoding);

impl Charset {
    /// For a name such as `gb2312` or `latin1`, as browsers understand it.
    pub fn named(name: &str) -> Option<Self> {
        Encoding::for_label_no_replacement(name.as_bytes()).map(Self)
    }

    /// From a header such as `text/html; charset=gbk`.
    pub fn in_content_type(header: &str) -> Option<Self> {
        Self::in_attribute(&header.to_ascii_lowercase(), "charset")
    }

    /// From an HTML `meta` tag or an XML declaration.
    pub fn in_markup(document: &[u8]) -> Option<Self> {
        let start = String::from_utf8_lossy(&document[..document.len().min(START_BYTES)]).to_ascii_lowercase();
        let mut tags = start.split('<').filter_map(|rest| rest.split('>').next());
        let declared = tags.find_map(|tag| match tag.split_whitespace().next()? {
            "meta" => Self::in_attribute(tag, "charset"),
            "?xml" => Self::in_attribute(tag, "encoding"),
            _ => None,
        })?;
        // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
        Some(Self(declared.0.output_encoding()))
    }

    fn in_attribute(text: &str, key: &str) -> Option<Self> {
        let value = text.split_once(key)?.1.trim_start().strip_prefix('=')?.trim_start_matches([' ', '"', '\'']);
        Self::named(value.split([' ', '"', '\'', ';', '/']).next()?)
    }
}
