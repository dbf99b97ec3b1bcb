//! A copy of the working folder as it was before a turn first wrote to it. Checks and rehearsals run on it.

mod folder;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use habitus_config::{Home, clock};
use habitus_memory::journal::TurnId;
use habitus_sandbox::{Access, Sandbox};

pub use self::folder::{Changes, changes, duplicate, files};
use super::queue;
use super::store::snapshots as store;
pub use super::store::snapshots::written_since;
use crate::home::OpenHome;

/// The turn waits for the snapshot, so a slow disk must not hold it for longer.
const TIME_LIMIT: Duration = Duration::from_secs(2);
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

pub enum Taken {
    Now,
    /// An earlier write of this turn took it, or tried to.
    Earlier,
    Skipped {
        reason: String,
    },
}

fn all_copies(paths: &Home) -> PathBuf {
    paths.cache().join("snapshots")
}

fn copy_of(paths: &Home, turn: TurnId) -> PathBuf {
    all_copies(paths).join(turn.to_string())
}

/// Where checks are laid out.
pub fn scratch_folder(paths: &Home) -> PathBuf {
    paths.cache().join("checks")
}

/// Copies `workdir`, without what the sandbox hides, unless this turn has done so. It blocks.
pub fn take(home: &OpenHome, turn: TurnId, workdir: &Path, sandbox: &Sandbox) -> Result<Taken> {
    if !store::begin(&home.db, turn, workdir)? {
        return Ok(Taken::Earlier);
    }
    let paths = &home.config.paths;
    let target = copy_of(paths, turn);
    let earlier = store::newest_whole(&home.db, workdir)?.map(|earlier| copy_of(paths, earlier));
    let policy = sandbox.policy()?;
    let is_hidden = |path: &Path| policy.access(path) == Access::Hidden;
    let deadline = Instant::now() + TIME_LIMIT;
    let listed = folder::list(workdir, &home.config.settings.learning, &is_hidden, deadline);
    let copied = listed.and_then(|entries| folder::copy(workdir, &entries, &target, earlier.as_deref(), deadline));
    if let Err(error) = copied {
        let _ = fs::remove_dir_all(target);
        return Ok(Taken::Skipped { reason: format!("{error:#}") });
    }
    store::mark_whole(&home.db, turn)?;
    Ok(Taken::Now)
}

/// For a turn that ran with learning on, in which any write would have left a snapshot.
pub fn before(home: &OpenHome, turn: TurnId) -> Result<Before> {
    let path = copy_of(&home.config.paths, turn);
    Ok(match store::is_whole(&home.db, turn)? {
        None => Before::Unchanged,
        Some(true) if path.is_dir() => Before::Copy(path),
        Some(_) => Before::Unknown,
    })
}

pub fn any_kept(paths: &Home) -> bool {
    all_copies(paths).exists()
}

/// Removes the copies that nothing needs, with those of deleted sessions and killed processes. It blocks.
pub fn clear_old(home: &OpenHome) -> Result<()> {
    clear_old_scratch(&home.config.paths);
    let Ok(copies) = fs::read_dir(all_copies(&home.config.paths)) else { return Ok(()) };
    // Listed first, so that a copy begun meanwhile is not taken for an orphan.
    let copies: Vec<_> = copies.flatten().collect();
    let turn_of = |copy: &fs::DirEntry| copy.file_name().to_str()?.parse::<TurnId>().ok();
    let turns: Vec<_> = copies.iter().filter_map(turn_of).collect();
    let needed = needed_among(home, &turns)?;
    for copy in &copies {
        if turn_of(copy).is_some_and(|turn| needed.contains(&turn)) {
            continue;
        }
        if let Err(error) = fs::remove_dir_all(copy.path())
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!("cannot remove a snapshot: {error}");
        }
    }
    Ok(())
}

/// Those of a session with queued work, and those of the last day that are still running or among the newest.
fn needed_among(home: &OpenHome, turns: &[TurnId]) -> Result<Vec<TurnId>> {
    // The journal is read before the queue, so a turn that ends in between is seen as running.
    let origins = home.journal.turn_origins(turns)?;
    let with_queued_work = queue::waiting_lineages(&home.db)?;
    let recent = store::taken_after(&home.db, clock::now_ms() - KEPT_MS)?;
    let newest = store::newest(&home.db, KEPT)?;
    let mut needed = Vec::new();
    for (turn, origin) in origins {
        let may_be_asked_for = recent.contains(&turn) && (!origin.has_ended || newest.contains(&turn));
        if may_be_asked_for || with_queued_work.contains(&origin.lineage) {
            needed.push(turn);
        }
    }
    Ok(needed)
}

fn clear_old_scratch(paths: &Home) {
    for scratch in fs::read_dir(scratch_folder(paths)).into_iter().flatten().flatten() {
        let Ok(modified) = scratch.metadata().and_then(|metadata| metadata.modified()) else { continue };
        if modified.elapsed().is_ok_and(|age| age.as_millis() > KEPT_MS as u128) {
            let _ = fs::remove_dir_all(scratch.path());
        }
    }
}
