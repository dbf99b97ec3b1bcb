//! Opening, finding and removing a batch, which is a folder and the rows in the home that go with it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use habitus_config::atomic::{self, Lock};
use habitus_config::{Home, text};
use habitus_store::Db;
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::store::batches as store;

/// The file in a batch's folder that holds its id. Deleting the folder thus starts the batch afresh.
pub const MARKER: &str = ".batch";

#[derive(Clone)]
pub struct Batch {
    pub(super) db: Db,
    pub id: String,
    pub folder: PathBuf,
    pub created: Timestamp,
}

impl Batch {
    /// The batch in this folder, or a new one. No other process can run it while the lock is held.
    pub fn open(paths: &Home, db: &Db, folder: &Path) -> Result<(Self, Lock)> {
        let made = fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
        let folder =
            made.with_context(|| format!("cannot make {}; choose another folder with --out", folder.display()))?;
        let lock = lock(paths, &folder)?;
        ensure!(!folder.starts_with(paths.root()), "tasks cannot work inside the home; choose a folder with --out");
        let id = match id_in(&folder)? {
            Some(id) => id,
            None => create(db, &folder)?,
        };
        let shown = folder.display();
        let batch = store::by_id(db, &id)?.with_context(|| {
            format!("{shown} holds a batch that this home does not know; delete it, or choose another with --out")
        })?;
        if batch.folder != folder {
            let is_copy = id_in(&batch.folder)?.as_ref() == Some(&id);
            let original = batch.folder.display();
            ensure!(!is_copy, "{shown} is a copy of {original}; run that one, or choose another with --out");
            store::set_folder(db, &id, &folder)?;
        }
        Ok((Self { folder, ..batch }, lock))
    }

    /// Where a tasks file's batch goes unless it is told otherwise. `compared` is the skill on trial.
    pub fn usual_folder(file: &Path, compared: Option<&str>) -> PathBuf {
        match compared {
            Some(skill) => file.with_extension(format!("{skill}.batch")),
            None => file.with_extension("batch"),
        }
    }

    /// By its folder, its tasks file or its id.
    pub fn find(db: &Db, name: &Path) -> Result<Self> {
        let folder = if name.is_file() { Self::usual_folder(name, None) } else { name.to_owned() };
        let id = id_in(&folder)?.unwrap_or_else(|| name.to_string_lossy().into_owned());
        let found = store::by_id_or_folder(db, &id, &std::path::absolute(&folder)?)?;
        found.with_context(|| format!("there is no batch {}; `habitus batch list` shows them", name.display()))
    }

    /// Newest first.
    pub fn all(db: &Db) -> Result<Vec<Self>> {
        store::all(db)
    }

    /// Its files stay.
    pub fn remove(&self, paths: &Home) -> Result<()> {
        let _lock = lock(paths, &self.folder)?;
        store::delete(&self.db, &self.id)
    }

    /// Takes back a batch that never had a task, folder and all.
    pub fn discard_if_empty(&self) -> Result<()> {
        let was_empty = store::delete_if_empty(&self.db, &self.id)?;
        if was_empty && fs::remove_file(self.folder.join(MARKER)).is_ok() {
            let _ = fs::remove_dir(&self.folder);
        }
        Ok(())
    }
}

/// Gives the new batch's id.
fn create(db: &Db, folder: &Path) -> Result<String> {
    let is_empty = folder.read_dir()?.next().is_none();
    ensure!(is_empty, "{} is not a batch's folder and has files; choose another with --out", folder.display());
    let id = uuid::Uuid::new_v4().simple().to_string()[..12].to_owned();
    store::insert(db, &id, folder)?;
    atomic::write(&folder.join(MARKER), format!("{id}\n"))?;
    Ok(id)
}

fn id_in(folder: &Path) -> Result<Option<String>> {
    Ok(text::read_optional(&folder.join(MARKER), 100)?.map(|id| id.trim().to_owned()))
}

fn lock(paths: &Home, folder: &Path) -> Result<Lock> {
    let name = habitus_config::hex(&Sha256::digest(folder.as_os_str().as_encoded_bytes())[..8]);
    Lock::try_acquire(&paths.locks().join(format!("batch-{name}")))?
        .with_context(|| format!("another process is running the batch in {}", folder.display()))
}
