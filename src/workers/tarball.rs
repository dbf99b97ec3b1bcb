//! A folder or a skill as one `.tar.gz` in memory.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use habitus_skills::Files;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use tar::{EntryType, Header};

/// Of the files before they are compressed.
const MOST_BYTES: u64 = 64 << 20;
const MOST_ENTRIES: usize = 20_000;

/// Cheap to clone.
#[derive(Clone, PartialEq, Eq)]
pub struct Tarball(Arc<[u8]>);

type Builder = tar::Builder<GzEncoder<Vec<u8>>>;

fn header(kind: EntryType, size: u64, executable: bool) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(if executable { 0o755 } else { 0o644 });
    header
}

/// Counts entries against the limits.
#[derive(Default)]
struct SizeCounter {
    entries: usize,
    bytes: u64,
}

impl SizeCounter {
    fn add(&mut self, bytes: u64) -> Result<()> {
        self.entries += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        ensure!(
            self.entries <= MOST_ENTRIES && self.bytes <= MOST_BYTES,
            "a folder that travels holds at most {MOST_ENTRIES} files and {} MiB",
            MOST_BYTES >> 20
        );
        Ok(())
    }
}

impl Tarball {
    fn build(fill: impl FnOnce(&mut Builder) -> Result<()>) -> Result<Self> {
        let mut builder = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        fill(&mut builder)?;
        Ok(Self(builder.into_inner()?.finish()?.into()))
    }

    pub fn of_files(files: &Files) -> Result<Self> {
        Self::build(|builder| {
            files.iter().try_for_each(|(path, file)| {
                let mut header = header(EntryType::Regular, file.bytes.len() as u64, file.executable);
                Ok(builder.append_data(&mut header, path, &*file.bytes)?)
            })
        })
    }

    /// `None` if it is empty. Links are not followed, and sockets and the like are left out.
    pub fn of_folder(folder: &Path) -> Result<Option<Self>> {
        if folder.read_dir()?.next().is_none() {
            return Ok(None);
        }
        let fill = |builder: &mut Builder| {
            let mut size = SizeCounter::default();
            for entry in ignore::WalkBuilder::new(folder).standard_filters(false).build().skip(1) {
                let path = entry?.into_path();
                let name = path.strip_prefix(folder)?;
                let file = path.symlink_metadata()?;
                size.add(if file.is_file() { file.len() } else { 0 })?;
                if file.is_symlink() {
                    builder.append_link(&mut header(EntryType::Symlink, 0, true), name, path.read_link()?)?;
                } else if file.is_dir() {
                    builder.append_data(&mut header(EntryType::Directory, 0, true), name, std::io::empty())?;
                } else if file.is_file() {
                    let bytes = fs::read(&path)?;
                    let executable = file.permissions().mode() & 0o100 != 0;
                    let mut header = header(EntryType::Regular, bytes.len() as u64, executable);
                    builder.append_data(&mut header, name, &*bytes)?;
                }
            }
            Ok(())
        };
        Self::build(fill).map(Some)
    }

    /// Nothing is written outside `folder`, whoever made the tarball.
    pub fn unpack(&self, folder: &Path) -> Result<()> {
        let unpack = || {
            fs::create_dir_all(folder)?;
            // Headers and padding take room too.
            let mut archive = tar::Archive::new(GzDecoder::new(&*self.0).take(2 * MOST_BYTES));
            archive.set_preserve_mtime(false);
            let mut size = SizeCounter::default();
            for entry in archive.entries()? {
                let mut entry = entry?;
                size.add(entry.size())?;
                let kind = entry.header().entry_type();
                let is_plain = matches!(kind, EntryType::Regular | EntryType::Directory | EntryType::Symlink);
                let was_unpacked = is_plain && entry.unpack_in(folder)?;
                ensure!(was_unpacked, "it holds something other than files of its own");
            }
            Ok(())
        };
        unpack().context("cannot unpack the files")
    }
}

impl Serialize for Tarball {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Tarball {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(Self(bytes.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_comes_out_as_it_went_in() {
        let from = tempfile::tempdir().unwrap();
        let to = tempfile::tempdir().unwrap();
        let long = format!("{}/.记录", "d".repeat(150));
        fs::create_dir(from.path().join("d".repeat(150))).unwrap();
        fs::write(from.path().join(&long), [0, 255]).unwrap();
        fs::set_permissions(from.path().join(&long), fs::Permissions::from_mode(0o700)).unwrap();
        std::os::unix::fs::symlink("nowhere", from.path().join("link")).unwrap();
        Tarball::of_folder(from.path()).unwrap().unwrap().unpack(to.path()).unwrap();
        assert_eq!(fs::read(to.path().join(&long)).unwrap(), [0, 255]);
        assert_ne!(to.path().join(&long).metadata().unwrap().permissions().mode() & 0o100, 0);
        assert_eq!(to.path().join("link").read_link().unwrap(), Path::new("nowhere"));
    }

    #[test]
    fn a_link_in_a_tarball_does_not_lead_its_files_out() {
        let outside = tempfile::tempdir().unwrap();
        let to = tempfile::tempdir().unwrap();
        let tarball = Tarball::build(|builder| {
            builder.append_link(&mut header(EntryType::Symlink, 0, true), "out", outside.path())?;
            Ok(builder.append_data(&mut header(EntryType::Regular, 1, false), "out/file", &b"x"[..])?)
        });
        assert!(tarball.unwrap().unpack(to.path()).is_err());
        assert_eq!(outside.path().read_dir().unwrap().count(), 0);
    }
}
