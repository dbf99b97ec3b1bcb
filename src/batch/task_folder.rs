//! A task's folder.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::location::MARKER;
use super::task::Task;

const LONGEST_NAME: usize = 60;

/// The id itself if that is a plain name. It has no dot, so a round and an arm can follow one.
pub fn name_for(id: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let name: String = id.chars().take(LONGEST_NAME).map(plain).collect();
    if name == id { name } else { format!("{name}-{}", habitus_config::hex(&Sha256::digest(id)[..5])) }
}

/// Makes it anew, without whatever an earlier try left there.
pub fn prepare(folder: &Path, task: &Task) -> Result<()> {
    fill(folder, task).with_context(|| format!("cannot prepare {}", folder.display()))
}

fn fill(folder: &Path, task: &Task) -> Result<()> {
    ensure!(habitus_sandbox::remove_folder(folder), "cannot remove what an earlier try left");
    fs::create_dir_all(folder)?;
    if let Some(source) = &task.folder {
        copy(source, folder)?;
    }
    for (path, text) in &task.files {
        let file = folder.join(path);
        let is_linked = file.ancestors().take_while(|part| *part != folder).any(Path::is_symlink);
        ensure!(!is_linked, "{path} would be written through a link");
        if let Some(parent) = file.parent() {
            fs::create_dir_all(parent)?;
        }
        fs::write(&file, text).with_context(|| format!("cannot write {path}"))?;
    }
    Ok(())
}

/// The source may well hold this batch's own folder, and others'.
fn copy(source: &Path, folder: &Path) -> Result<()> {
    ensure!(!folder.starts_with(source) || !source.ancestors().any(is_batch), "`folder` is the batch's own");
    let mut walk = ignore::WalkBuilder::new(source);
    for entry in walk.standard_filters(false).filter_entry(|entry| !is_batch(entry.path())).build().skip(1) {
        let from = entry?.into_path();
        let to = folder.join(from.strip_prefix(source)?);
        copy_entry(&from, &to).with_context(|| format!("cannot copy {}", from.display()))?;
    }
    Ok(())
}

/// Sockets and the like are left out.
fn copy_entry(from: &Path, to: &Path) -> std::io::Result<()> {
    let kind = from.symlink_metadata()?.file_type();
    if kind.is_symlink() {
        std::os::unix::fs::symlink(from.read_link()?, to)?;
    } else if kind.is_dir() {
        fs::create_dir(to)?;
    } else if kind.is_file() {
        fs::copy(from, to)?;
    }
    Ok(())
}

fn is_batch(folder: &Path) -> bool {
    folder.join(MARKER).is_file()
}
