//! Listing, copying and comparing working folders, within the limits of the settings.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use habitus_config::Config;
use habitus_config::settings::LearningSettings;

/// Folders that tools can make again. They would put most projects over the limit.
const DERIVED: [&str; 8] = [".git", ".hg", ".venv", "node_modules", "__pycache__", ".mypy_cache", ".cache", ".tox"];
/// For a listing or a copy that no turn waits for.
const BACKGROUND_TIME_LIMIT: Duration = Duration::from_secs(120);

pub struct Entry {
    /// Within the folder.
    path: PathBuf,
    metadata: Metadata,
    /// The sandbox hides it. The copy has an empty one, which the sandbox needs to put its cover on.
    hidden: bool,
}

/// Everything to copy, parents first. It stops at the first limit, before anything has been written.
pub fn list(
    root: &Path,
    limits: &LearningSettings,
    is_hidden: &dyn Fn(&Path) -> bool,
    deadline: Instant,
) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let mut folders = vec![PathBuf::new()];
    let mut bytes = 0;
    let most_files = limits.snapshot_files;
    let most_megabytes = limits.snapshot_megabytes;
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(root.join(&folder)).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            if metadata.is_dir() && is_derived(&entry.path()) {
                continue;
            }
            let path = folder.join(entry.file_name());
            let hidden = is_hidden(&entry.path());
            if !hidden && metadata.is_dir() {
                folders.push(path.clone());
            } else if !hidden {
                bytes += metadata.len();
            }
            entries.push(Entry { path, metadata, hidden });
            ensure!(entries.len() <= most_files as usize, "over {most_files} files (learning.snapshot_files)");
            ensure!(bytes <= u64::from(most_megabytes) << 20, "over {most_megabytes} MB (learning.snapshot_megabytes)");
            ensure!(Instant::now() < deadline, "the folder is too slow to read");
        }
    }
    Ok(entries)
}

fn is_derived(folder: &Path) -> bool {
    DERIVED.iter().any(|name| folder.ends_with(name)) || folder.join("CACHEDIR.TAG").exists()
}

/// Files that have not changed since the snapshot `earlier` are linked to its copies.
pub fn copy(root: &Path, entries: &[Entry], target: &Path, earlier: Option<&Path>, deadline: Instant) -> Result<()> {
    fs::create_dir_all(target)?;
    for entry in entries {
        ensure!(Instant::now() < deadline, "the folder is too slow to copy");
        let from = root.join(&entry.path);
        match copy_entry(entry, &from, &target.join(&entry.path), earlier) {
            // What has just vanished, or cannot be read, is no part of the work.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {}
            copied => copied.with_context(|| format!("cannot copy {}", from.display()))?,
        }
    }
    Ok(())
}

fn copy_entry(entry: &Entry, from: &Path, to: &Path, earlier: Option<&Path>) -> io::Result<()> {
    let Entry { path, metadata, hidden } = entry;
    if metadata.is_dir() {
        fs::create_dir(to)?;
    } else if *hidden {
        File::create(to)?;
    } else if metadata.is_symlink() {
        symlink(fs::read_link(from)?, to)?;
    } else if metadata.is_file() {
        // Nothing ever writes to a snapshot, so two of them can share a file.
        if let Some(old_copy) = earlier.map(|earlier| earlier.join(path))
            && is_same_file(&old_copy, metadata)
            && fs::hard_link(&old_copy, to).is_ok()
        {
            return Ok(());
        }
        fs::copy(from, to)?;
        File::open(to)?.set_modified(metadata.modified()?)?;
    }
    Ok(())
}

fn is_same_file(copy: &Path, source: &Metadata) -> bool {
    copy.symlink_metadata().is_ok_and(|copy| Stamp::of(&copy) == Stamp::of(source) && copy.mode() == source.mode())
}

/// A copy that may be written to, unlike a snapshot. It is outside the home, where the sandbox can let a script in.
pub fn duplicate(config: &Config, folder: &Path) -> Result<tempfile::TempDir> {
    let target = tempfile::Builder::new().prefix("habitus-rehearsal-").tempdir()?;
    let deadline = Instant::now() + BACKGROUND_TIME_LIMIT;
    let entries = list(folder, &config.settings.learning, &|_| false, deadline)?;
    copy(folder, &entries, target.path(), None, deadline)?;
    Ok(target)
}

/// What tells that a file was written, without reading it.
#[derive(PartialEq)]
struct Stamp {
    size: u64,
    seconds: i64,
    nanoseconds: i64,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self { size: file.len(), seconds: file.mtime(), nanoseconds: file.mtime_nsec() }
    }
}

/// Of each file, by its path in the folder.
fn stamps(config: &Config, folder: &Path, skip: &dyn Fn(&Path) -> bool) -> Result<BTreeMap<PathBuf, Stamp>> {
    let entries = list(folder, &config.settings.learning, skip, Instant::now() + BACKGROUND_TIME_LIMIT)?;
    let files = entries.into_iter().filter(|entry| entry.metadata.is_file() && !entry.hidden);
    Ok(files.map(|file| (file.path, Stamp::of(&file.metadata))).collect())
}

pub fn files(config: &Config, folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(stamps(config, folder, &|_| false)?.into_keys().collect())
}

pub struct Changes {
    pub written: BTreeSet<PathBuf>,
    pub removed: BTreeSet<PathBuf>,
}

/// What has happened in `after` since it was as `before` is.
pub fn changes(config: &Config, before: &Path, after: &Path, skip: &dyn Fn(&Path) -> bool) -> Result<Changes> {
    let old = stamps(config, before, &|_| false)?;
    let new = stamps(config, after, skip)?;
    let written = new.keys().filter(|path| old.get(*path) != new.get(*path));
    let removed = old.keys().filter(|path| !new.contains_key(*path) && !skip(&after.join(path)));
    Ok(Changes { written: written.cloned().collect(), removed: removed.cloned().collect() })
}
