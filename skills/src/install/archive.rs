//! Unpacking zip and tar archives. Only regular files are written, so no link can steer a later one.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use habitus_config::clip;

const MOST_BYTES: u64 = 256 << 20;
const MOST_ENTRIES: usize = 50_000;

struct Unpacking<'a> {
    into: &'a Path,
    bytes: u64,
    entries: usize,
    skipped: Vec<String>,
}

enum Kind {
    File { mode: u32 },
    Folder,
    Other,
}

/// Gives the entries that were left out.
pub fn unpack(archive: &Path, into: &Path) -> Result<Vec<String>> {
    let size = archive.metadata().ok().filter(fs::Metadata::is_file).context("it is not a regular file")?.len();
    ensure!(size <= MOST_BYTES, "it is larger than the limit of {} MiB", MOST_BYTES >> 20);
    let mut file = BufReader::new(File::open(archive)?);
    let mut start = Vec::new();
    file.by_ref().take(262).read_to_end(&mut start)?;
    file.rewind()?;
    let mut unpacking = Unpacking { into, bytes: 0, entries: 0, skipped: Vec::new() };
    match start.as_slice() {
        [b'P', b'K', ..] => unpacking.zip(file)?,
        [0x1f, 0x8b, ..] => unpacking.tar(MultiGzDecoder::new(file))?,
        [.., b'u', b's', b't', b'a', b'r'] => unpacking.tar(file)?,
        _ => bail!("it is not a zip, tar or tar.gz archive"),
    }
    Ok(unpacking.skipped)
}

impl Unpacking<'_> {
    fn zip(&mut self, file: BufReader<File>) -> Result<()> {
        let mut archive = zip::ZipArchive::new(file)?;
        for number in 0..archive.len() {
            let entry = archive.by_index(number)?;
            // Some Windows programs write backslashes.
            let name = entry.name()?.replace('\\', "/");
            let kind = if name.ends_with('/') {
                Kind::Folder
            } else if entry.is_symlink() {
                Kind::Other
            } else {
                Kind::File { mode: entry.unix_mode().unwrap_or(0) }
            };
            self.unpack_entry(Path::new(&name), &kind, entry)?;
        }
        Ok(())
    }

    fn tar(&mut self, stream: impl Read) -> Result<()> {
        // Headers and skipped entries are inflated too, so the stream as a whole has a limit.
        let mut archive = tar::Archive::new(stream.take(MOST_BYTES * 3 / 2));
        for entry in archive.entries()? {
            let entry = entry?;
            let kind = match entry.header().entry_type() {
                tar::EntryType::Regular => Kind::File { mode: entry.header().mode().unwrap_or(0) },
                tar::EntryType::Directory | tar::EntryType::XGlobalHeader => Kind::Folder,
                _ => Kind::Other,
            };
            let path = entry.path()?.into_owned();
            self.unpack_entry(&path, &kind, entry)?;
        }
        Ok(())
    }

    fn unpack_entry(&mut self, path: &Path, kind: &Kind, content: impl Read) -> Result<()> {
        let shown = clip::line(&path.to_string_lossy(), 200);
        self.entries += 1;
        ensure!(self.entries <= MOST_ENTRIES, "it has more than the limit of {MOST_ENTRIES} entries");
        let stays_inside = path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(stays_inside, "its entry {shown} leads out of the archive");
        match kind {
            Kind::Folder => {}
            Kind::Other => self.skipped.push(format!("{shown}: it is a link or a device, not a file")),
            // macOS adds one of these beside each file.
            Kind::File { .. } if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._")) => {}
            Kind::File { mode } => {
                let place = self.into.join(path);
                if let Some(parent) = place.parent() {
                    fs::create_dir_all(parent)?;
                }
                let mode = 0o600 | (mode & 0o100);
                let mut file = File::options().write(true).create(true).truncate(true).mode(mode).open(place)?;
                self.bytes += io::copy(&mut content.take(MOST_BYTES - self.bytes + 1), &mut file)?;
                ensure!(self.bytes <= MOST_BYTES, "it unpacks to more than the limit of {} MiB", MOST_BYTES >> 20);
            }
        }
        Ok(())
    }
}
