//! A copy of the working folder as it was before a turn first wrote to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use habitus_config::settings::LearningSettings;
use habitus_config::{Config, Home, clock};
use habitus_memory::journal::TurnId;
use habitus_sandbox::{Access, Sandbox};
use habitus_store::Db;
use rusqlite::{OptionalExtension, params};

use crate::home::OpenHome;

/// Folders that tools can make again. They would put most projects over the limit.
const DERIVED: [&str; 8] = [".git", ".hg", ".venv", "node_modules", "__pycache__", ".mypy_cache", ".cache", ".tox"];
/// The turn waits for the snapshot, so a slow disk must not hold it for longer.
const PATIENCE: Duration = Duration::from_secs(2);
/// Snapshots kept for a later `/learn`, besides those that queued work needs.
const KEPT: u32 = 4;
const KEPT_MS: i64 = 24 * 3_600_000;

/// Where the folder can be seen as it was before a turn.
pub enum Before {
    /// The turn wrote nothing.
    Unchanged,
    Copy(PathBuf),
    /// The folder was over the limit, or the copy has been cleared away.
    Unknown,
}

fn folder(paths: &Home) -> PathBuf {
    paths.cache().join("snapshots")
}

/// Where checks are laid out.
pub fn scratch_folder(paths: &Home) -> PathBuf {
    paths.cache().join("checks")
}

/// Copies `workdir`, without what the sandbox hides, unless this turn has done so.
/// Gives why there is no copy, if there is none. It blocks.
pub fn take(home: &OpenHome, turn: TurnId, workdir: &Path, sandbox: &Sandbox) -> Result<Option<String>> {
    let place = workdir.to_string_lossy();
    let sql = "INSERT OR IGNORE INTO snapshots (turn, workdir, taken, whole) VALUES (?, ?, ?, 0)";
    if home.db.write(|transaction| Ok(transaction.execute(sql, params![turn, place, clock::now_ms()])?))? == 0 {
        return Ok(None);
    }
    let sql = "SELECT max(turn) FROM snapshots WHERE workdir = ? AND whole";
    let earlier: Option<TurnId> =
        home.db.read(|connection| Ok(connection.query_row(sql, [&place], |row| row.get(0))?))?;
    let path_of = |turn: TurnId| folder(&home.config.paths).join(turn.to_string());
    let policy = sandbox.policy()?;
    let is_hidden = |path: &Path| policy.access(path) == Access::Hidden;
    let deadline = Instant::now() + PATIENCE;
    let copied = list(workdir, &home.config.settings.learning, &is_hidden, deadline)
        .and_then(|entries| copy(workdir, &entries, &path_of(turn), earlier.map(path_of).as_deref(), deadline));
    if let Err(error) = copied {
        let _ = fs::remove_dir_all(path_of(turn));
        return Ok(Some(format!("{error:#}")));
    }
    home.db.write(|transaction| Ok(transaction.execute("UPDATE snapshots SET whole = 1 WHERE turn = ?", [turn])?))?;
    Ok(None)
}

struct Entry {
    path: PathBuf,
    metadata: Metadata,
    /// The sandbox hides it. The copy has an empty one, which the sandbox needs to put its cover on.
    hidden: bool,
}

/// Everything to copy, parents first. It stops at the first limit, before anything has been written.
fn list(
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
            let name = entry.file_name();
            let path = entry.path();
            let Ok(metadata) = entry.metadata() else { continue };
            let derived = || DERIVED.iter().any(|derived| name == *derived) || path.join("CACHEDIR.TAG").exists();
            if metadata.is_dir() && derived() {
                continue;
            }
            let hidden = is_hidden(&path);
            match (hidden, metadata.is_dir()) {
                (true, _) => {}
                (false, true) => folders.push(folder.join(&name)),
                (false, false) => bytes += metadata.len(),
            }
            entries.push(Entry { path: folder.join(name), metadata, hidden });
            ensure!(entries.len() <= most_files as usize, "over {most_files} files (learning.snapshot_files)");
            ensure!(bytes <= u64::from(most_megabytes) << 20, "over {most_megabytes} MB (learning.snapshot_megabytes)");
            ensure!(Instant::now() < deadline, "the folder is too slow to read");
        }
    }
    Ok(entries)
}

fn copy(root: &Path, entries: &[Entry], target: &Path, earlier: Option<&Path>, deadline: Instant) -> Result<()> {
    fs::create_dir_all(target)?;
    for Entry { path, metadata, hidden } in entries {
        ensure!(Instant::now() < deadline, "the folder is too slow to copy");
        let from = root.join(path);
        let to = target.join(path);
        let copied = if metadata.is_dir() {
            fs::create_dir(&to)
        } else if *hidden {
            File::create(&to).map(drop)
        } else if metadata.is_symlink() {
            fs::read_link(&from).and_then(|link| symlink(link, &to))
        } else if !metadata.is_file() || earlier.is_some_and(|earlier| share(&earlier.join(path), metadata, &to)) {
            Ok(())
        } else {
            fs::copy(&from, &to).and_then(|_| File::open(&to)?.set_modified(metadata.modified()?))
        };
        match copied {
            // What has just vanished, or cannot be read, is no part of the work.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {}
            copied => copied.with_context(|| format!("cannot copy {}", from.display()))?,
        }
    }
    Ok(())
}

/// Links to an earlier snapshot's copy if the file has not changed since. Nothing ever writes to a snapshot.
fn share(earlier: &Path, source: &Metadata, to: &Path) -> bool {
    let stamp = |file: &Metadata| (file.len(), file.mode(), file.mtime(), file.mtime_nsec());
    earlier.symlink_metadata().is_ok_and(|copy| stamp(&copy) == stamp(source)) && fs::hard_link(earlier, to).is_ok()
}

/// Whether a later turn may have changed the folder.
pub fn written_since(db: &Db, turn: TurnId, workdir: &Path) -> Result<bool> {
    let sql = "SELECT 1 FROM snapshots WHERE workdir = ? AND turn > ?";
    db.read(|connection| Ok(connection.prepare_cached(sql)?.exists(params![workdir.to_string_lossy(), turn])?))
}

pub fn any_kept(config: &Config) -> bool {
    folder(&config.paths).exists()
}

/// For a turn that ran with learning on, in which any write would have left a snapshot.
pub fn before(home: &OpenHome, turn: TurnId) -> Result<Before> {
    let sql = "SELECT whole FROM snapshots WHERE turn = ?";
    let whole = home.db.read(|connection| Ok(connection.query_row(sql, [turn], |row| row.get(0)).optional()?))?;
    let path = folder(&home.config.paths).join(turn.to_string());
    Ok(match whole {
        Some(true) if path.is_dir() => Before::Copy(path),
        None => Before::Unchanged,
        _ => Before::Unknown,
    })
}

/// Removes the copies that nothing needs, with those of deleted sessions and killed processes. It blocks.
pub fn clear_old(home: &OpenHome) -> Result<()> {
    for scratch in fs::read_dir(scratch_folder(&home.config.paths)).into_iter().flatten().flatten() {
        let age = scratch.metadata().and_then(|it| it.modified()).ok().and_then(|at| at.elapsed().ok());
        if age.is_some_and(|age| age.as_millis() > KEPT_MS as u128) {
            let _ = fs::remove_dir_all(scratch.path());
        }
    }
    let Ok(copies) = fs::read_dir(folder(&home.config.paths)) else { return Ok(()) };
    // Listed first, so that a copy begun meanwhile is not taken for an orphan.
    let copies: Vec<_> = copies.flatten().collect();
    let needed: Vec<TurnId> = home.db.read(|connection| {
        let mut query = connection.prepare_cached(
            "SELECT turn FROM snapshots JOIN turns ON turns.id = turn
             WHERE root IN (SELECT root FROM learning_queue JOIN turns ON turns.id = turn WHERE NOT given_up)
                OR (taken > ?1 AND (ended IS NULL OR turn IN (SELECT turn FROM snapshots ORDER BY turn DESC LIMIT ?2)))",
        )?;
        Ok(query.query_map(params![clock::now_ms() - KEPT_MS, KEPT], |row| row.get(0))?.collect::<Result<_, _>>()?)
    })?;
    for copy in copies.iter().filter(|copy| !needed.iter().any(|turn| copy.file_name() == *turn.to_string())) {
        match fs::remove_dir_all(copy.path()) {
            Err(error) if error.kind() != ErrorKind::NotFound => tracing::warn!("cannot remove a snapshot: {error}"),
            _ => {}
        }
    }
    Ok(())
}

/// A copy that may be written to, unlike a snapshot. It is outside the home, where the sandbox can let a script in.
pub fn duplicate(config: &Config, folder: &Path) -> Result<tempfile::TempDir> {
    let target = tempfile::Builder::new().prefix("habitus-rehearsal-").tempdir()?;
    let deadline = Instant::now() + PATIENCE * 60;
    copy(folder, &list(folder, &config.settings.learning, &|_| false, deadline)?, target.path(), None, deadline)?;
    Ok(target)
}

/// Each file's size and time of change, by its path in the folder.
fn stamps(config: &Config, folder: &Path, skip: &dyn Fn(&Path) -> bool) -> Result<BTreeMap<PathBuf, (u64, i64, i64)>> {
    let entries = list(folder, &config.settings.learning, skip, Instant::now() + PATIENCE * 60)?.into_iter();
    let files = entries.filter(|entry| entry.metadata.is_file() && !entry.hidden);
    Ok(files
        .map(|Entry { path, metadata, .. }| (path, (metadata.len(), metadata.mtime(), metadata.mtime_nsec())))
        .collect())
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
    let written = new.iter().filter(|(path, stamp)| old.get(*path) != Some(stamp)).map(|(path, _)| path.clone());
    let removed = old.keys().filter(|path| !new.contains_key(*path) && !skip(&after.join(path))).cloned();
    Ok(Changes { written: written.collect(), removed: removed.collect() })
}
