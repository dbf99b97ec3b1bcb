//! The keys and values of stable prompts, kept on disk so that a later run need not read them again.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use half::f16;
use half::slice::HalfFloatSliceExt;
use sha2::{Digest, Sha256};

use crate::network::KvCache;
use crate::vocabulary::Token;
use crate::{Error, Result, hex};

/// Shorter prompts are read again about as fast.
pub const MIN_TOKENS: usize = 128;
const MAX_FILES: usize = 4;

pub struct PrefixCache {
    folder: PathBuf,
    /// Has digested whatever the numbers depend on, other than the tokens.
    identity: Sha256,
}

impl PrefixCache {
    pub fn new(folder: &Path, model: &Path) -> Result<Self> {
        let file = fs::metadata(model).map_err(Error::io(model))?;
        let identity = (env!("CARGO_PKG_VERSION"), model.canonicalize().ok(), file.len(), file.modified().ok());
        Ok(Self { folder: folder.to_owned(), identity: Sha256::new_with_prefix(format!("{identity:?}")) })
    }

    fn path(&self, tokens: &[Token]) -> PathBuf {
        let digest = tokens.iter().fold(self.identity.clone(), |hash, token| hash.chain_update(token.to_le_bytes()));
        self.folder.join(format!("{}.kv", hex(digest)))
    }

    /// Makes `kv_cache` hold exactly `tokens`, if they were saved. A damaged file counts as none.
    pub fn restore(&self, kv_cache: &mut KvCache, tokens: &[Token]) -> bool {
        let Ok(file) = File::open(self.path(tokens)) else { return false };
        kv_cache.truncate(0);
        if !read(&file, kv_cache, tokens.len()).unwrap_or(false) {
            kv_cache.truncate(0);
            return false;
        }
        kv_cache.tokens.extend(tokens);
        // The time only decides which file is dropped first.
        file.set_modified(SystemTime::now()).ok();
        true
    }

    /// Saves all that `kv_cache` holds, and drops the files used longest ago.
    pub fn save(&self, kv_cache: &KvCache) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        let mut files: Vec<_> = fs::read_dir(&self.folder)?.flatten().collect();
        files.sort_by_cached_key(|file| Reverse(file.metadata().and_then(|file| file.modified()).ok()));
        for stale in files.iter().skip(MAX_FILES - 1) {
            // Another process may be dropping it too.
            fs::remove_file(stale.path()).ok();
        }
        let mut writer = BufWriter::new(tempfile::NamedTempFile::new_in(&self.folder)?);
        let mut checksum = 0;
        let mut bytes = Vec::new();
        for numbers in kv_cache.heads.iter().flat_map(|head| [&head.keys, &head.values]) {
            bytes.clear();
            bytes.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
            checksum = add_to_checksum(checksum, numbers);
            writer.write_all(&bytes)?;
        }
        writer.write_all(&checksum.to_le_bytes())?;
        writer.into_inner()?.persist(self.path(&kv_cache.tokens))?;
        Ok(())
    }
}

/// Whether the file was sound.
fn read(mut file: &File, kv_cache: &mut KvCache, tokens: usize) -> io::Result<bool> {
    let mut checksum = 0;
    let mut bytes = vec![0; kv_cache.numbers(tokens) * size_of::<f16>()];
    for numbers in kv_cache.heads.iter_mut().flat_map(|head| [&mut head.keys, &mut head.values]) {
        file.read_exact(&mut bytes)?;
        numbers.extend(bytes.as_chunks().0.iter().map(|&pair| f16::from_le_bytes(pair)));
        checksum = add_to_checksum(checksum, numbers);
    }
    let mut stored = [0; 4];
    file.read_exact(&mut stored)?;
    Ok(stored == checksum.to_le_bytes())
}

/// A sum finds the zeros that a power cut leaves, and unlike a hash it costs start-up nothing.
fn add_to_checksum(checksum: u32, numbers: &[f16]) -> u32 {
    numbers.reinterpret_cast().iter().fold(checksum.rotate_left(1) ^ 1, |sum, &bits| sum.wrapping_add(bits.into()))
}
