//! Reading a text file of any size line by line, in whatever encoding it was saved.

use std::fs::File;
use std::io::{Read, Seek};

use anyhow::{Result, bail};
use habitus_config::text;

use super::BadLine;

const CHUNK: u64 = 1 << 20;
const LONGEST_LINE: usize = 64 << 20;

/// Gives each line that is not blank, with its number.
pub(super) fn each(mut file: &File, mut give: impl FnMut(u64, &str) -> Result<()>) -> Result<()> {
    file.rewind()?;
    let mut bytes = Vec::new();
    file.take(CHUNK).read_to_end(&mut bytes)?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        return Err(BadLine::at(1, "the file is compressed; pipe it in with `zcat FILE | habitus session import -`"));
    }
    // A character that the chunk cuts in two says nothing of the encoding.
    let whole = match std::str::from_utf8(&bytes) {
        Err(fault) if fault.error_len().is_none() => fault.valid_up_to(),
        _ => bytes.len(),
    };
    let (encoding, _) = text::detect(&bytes[..whole]);
    let mut decoder = encoding.new_decoder_with_bom_removal();
    let (mut pending, mut number) = (String::new(), 0);
    loop {
        let (last, searched) = (bytes.is_empty(), pending.len().saturating_sub(1));
        pending.reserve(4 * bytes.len() + 16);
        let (_, read) = decoder.decode_to_string_without_replacement(&bytes, &mut pending, last);
        let from = pending.floor_char_boundary(searched);
        // A carriage return at the very end may be the first half of a line end.
        let ends = pending[from..].trim_end_matches('\r').rfind(['\n', '\r']).map_or(0, |at| from + at + 1);
        let complete = if last { pending.len() } else { ends };
        for line in pending[..complete].lines().flat_map(|line| line.split('\r')) {
            number += 1;
            // Files that were joined together have a BOM in the middle.
            let line = line.trim_start_matches('\u{feff}').trim();
            if !line.is_empty() {
                give(number, line)?;
            }
        }
        pending.drain(..complete);
        if read < bytes.len() {
            bail!(BadLine::at(number + 1, format!("it is not valid {}; save the file as UTF-8", encoding.name())));
        }
        if pending.len() > LONGEST_LINE {
            bail!(BadLine::at(number + 1, "it is longer than the limit of 64 MB"));
        }
        if last {
            return Ok(());
        }
        bytes.clear();
        file.take(CHUNK).read_to_end(&mut bytes)?;
    }
}
