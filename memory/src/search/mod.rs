//! Search over messages and facts. The index is derived from the journal, and may be deleted at any time.

mod dates;
mod documents;
mod follow;
mod matches;
mod passages;
mod query;
mod rank;
mod store;
mod view;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use anyhow::{Context, Result};
use habitus_config::Home;
use habitus_config::atomic::Lock;
use habitus_config::clock::TimestampSchema;
use habitus_config::damage::unless_damaged;
use habitus_store::Db;
use jiff::Timestamp;
pub use passages::{Around, Said, read};
pub use query::{Filter, Query};
use schemars::JsonSchema;
use serde::Serialize;
pub use store::fingerprint;

use self::follow::Mark;
use self::view::{Owners, Stored, View};
use crate::{Role, Scope};

pub const MOST_RESULTS: usize = 1_000;
/// With more than this many messages unindexed, a search waits for the writer rather than read them itself.
const LONGEST_TAIL: i64 = 20_000;

pub struct Request {
    pub query: Query,
    pub scope: Scope,
    pub limit: usize,
    /// A line's root and a message id. The asker has that line's messages from there on, so they are left out.
    pub in_view: Option<(i64, i64)>,
}

/// A session, by its best message, or a fact.
#[derive(Debug, Serialize, JsonSchema)]
pub struct Hit {
    pub session: Option<String>,
    pub snippet: String,
    pub score: f64,
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub title: Option<String>,
    pub source: String,
    pub message: Option<i64>,
    pub role: Option<Role>,
    pub fact: Option<i64>,
    /// Strangers may have written it.
    #[serde(skip)]
    pub outside: bool,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct IndexStatus {
    pub messages: u64,
    pub facts: u64,
    pub bytes: u64,
}

#[derive(Default)]
struct Loaded {
    stored: Option<Stored>,
    view: Option<View>,
    owners: Owners,
}

/// Touches nothing until it is first used. Every call may block.
pub struct Search {
    folder: PathBuf,
    lock: PathBuf,
    db: Db,
    loaded: Mutex<Loaded>,
}

impl Search {
    pub fn new(home: &Home, db: &Db) -> Self {
        let folder = home.index().join("sessions");
        let lock = home.locks().join("index.lock");
        Self { folder, lock, db: db.clone(), loaded: Mutex::default() }
    }

    /// The best sessions and facts, best first.
    pub fn find(&self, request: &Request) -> Result<Vec<Hit>> {
        let mut loaded = self.loaded();
        self.refresh(&mut loaded)?;
        let attempt = |Loaded { view, owners, .. }: &Loaded| {
            let view = view.as_ref().context("it is not open")?;
            unless_damaged(|| rank::rank(view, &owners.by_slot, request))
        };
        let (ranked, terms) = match attempt(&loaded) {
            Ok(ranking) => ranking,
            Err(error) => {
                tracing::warn!("rebuilding the search index: {error:#}");
                *loaded = Loaded::default();
                Lock::acquire(&self.lock).and_then(|_lock| follow::remove(&self.folder))?;
                self.refresh(&mut loaded)?;
                attempt(&loaded)?
            }
        };
        self.db.read(|connection| {
            let hits = ranked.iter().filter_map(|one| passages::hit(connection, request, one, &terms).transpose());
            hits.take(request.limit).collect()
        })
    }

    /// Brings the index on disk up to date, waiting for any other writer.
    pub fn update(&self, rebuild: bool) -> Result<IndexStatus> {
        let mut loaded = self.loaded();
        let lock = Lock::acquire(&self.lock)?;
        if rebuild {
            follow::remove(&self.folder)?;
        }
        self.write(&mut loaded, &lock, false)?;
        drop(lock);
        self.refresh(&mut loaded)?;
        let extents = loaded.view.iter().flat_map(|view| &view.extents);
        let count = |parity| extents.clone().skip(parity).step_by(2).map(|extent| u64::from(extent.messages)).sum();
        let files = self.folder.read_dir().into_iter().flatten().filter_map(|file| file.ok()?.metadata().ok());
        Ok(IndexStatus { messages: count(0), facts: count(1), bytes: files.map(|file| file.len()).sum() })
    }

    /// Leaves no word of anything deleted or changed in the index's files.
    pub(crate) fn purge(&self) -> Result<()> {
        let mut loaded = self.loaded();
        let lock = Lock::acquire(&self.lock)?;
        if self.folder.exists() && self.write(&mut loaded, &lock, true).is_err() {
            follow::remove(&self.folder)?;
        }
        Ok(())
    }

    fn loaded(&self) -> MutexGuard<'_, Loaded> {
        self.loaded.lock().unwrap_or_else(|poisoned| {
            self.loaded.clear_poison();
            let mut loaded = poisoned.into_inner();
            *loaded = Loaded::default();
            loaded
        })
    }

    /// Leaves `loaded.stored` empty if the index is missing or cannot be used.
    fn reopen(&self, loaded: &mut Loaded) -> Result<Mark> {
        let earlier = loaded.stored.take();
        let stored = unless_damaged(|| Stored::open(&self.folder, &self.db, earlier.as_ref()))?;
        Ok(loaded.stored.insert(stored).mark)
    }

    /// Catches up, or starts again if what is there cannot be used.
    fn write(&self, loaded: &mut Loaded, _lock: &Lock, purge: bool) -> Result<()> {
        let mark = self.reopen(loaded).inspect_err(|error| {
            if self.folder.exists() {
                tracing::warn!("rebuilding the search index: {error:#}");
            }
        });
        let head = self.db.read(Mark::of_journal)?;
        if purge || !mark.as_ref().is_ok_and(|mark| mark.reaches(&head)) {
            follow::catch_up(&self.folder, &self.db, mark.ok(), purge)
                .with_context(|| format!("cannot write the search index in {}", self.folder.display()))?;
            self.reopen(loaded)?;
        }
        Ok(())
    }

    /// Makes the view hold everything that the journal does now.
    fn refresh(&self, loaded: &mut Loaded) -> Result<()> {
        let head = self.db.read(Mark::of_journal)?;
        if loaded.view.as_ref().is_some_and(|view| view.mark.reaches(&head)) {
            return Ok(());
        }
        match self.reopen(loaded) {
            Ok(mark) if mark.reaches(&head) => {}
            Ok(mark) if head.message - mark.message <= LONGEST_TAIL => {
                // Should the writer be busy or the disk full, the tail is searched in memory.
                if let Some(Err(error)) = Lock::try_acquire(&self.lock)?.map(|lock| self.write(loaded, &lock, false)) {
                    tracing::warn!("{error:#}");
                }
            }
            _ => self.write(loaded, &Lock::acquire(&self.lock)?, false)?,
        }
        let stored = loaded.stored.as_ref().context("cannot open the search index; run `habitus index --rebuild`")?;
        loaded.view = Some(View::new(stored, head, &self.db, &mut loaded.owners)?);
        Ok(())
    }
}
