//! Images for a model to look at.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use habitus_memory::Image;

/// The smallest limit among providers.
const SIZE_LIMIT: u64 = 5_000_000;

pub fn read(path: &Path) -> Result<Image> {
    let read = || {
        let file = path.metadata()?;
        ensure!(file.is_file(), "it is not a regular file");
        check_size(file.len())?;
        from_bytes(&std::fs::read(path)?)
    };
    read().with_context(|| format!("cannot use {} as an image", path.display()))
}

pub fn from_bytes(bytes: &[u8]) -> Result<Image> {
    check_size(bytes.len() as u64)?;
    let Some(media_type) = media_type(bytes) else { bail!("it is not a PNG, JPEG, GIF or WebP image") };
    Ok(Image { media_type: media_type.to_owned(), base64: BASE64_STANDARD.encode(bytes) })
}

/// Judged by the first bytes, since providers reject an image whose stated type is wrong.
pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

fn check_size(bytes: u64) -> Result<()> {
    ensure!(bytes <= SIZE_LIMIT, "it is larger than the limit of {} MB; scale it down", SIZE_LIMIT / 1_000_000);
    Ok(())
}
