//! Finding and reading skills.

use std::path::{Path, PathBuf};

use anyhow::Result;
use habitus_skills::Library;

use super::{Equipment, Kit};
use crate::home::OpenHome;

pub fn equip(_kit: &Kit, _equipment: &mut Equipment) -> Result<()> {
    Ok(())
}

/// The home's library and, given a working folder, its project's skills.
pub fn library(home: &OpenHome, workdir: Option<&Path>) -> Library {
    Library::open(&home.paths, &home.db, &home.settings.skills, workdir)
}

/// The folder of the skill with this name, if the session can use one.
pub fn folder_of(kit: &Kit, name: &str) -> Result<Option<PathBuf>> {
    let library = library(&kit.home, Some(&kit.session.workdir));
    library.refresh()?;
    Ok(library.get(name)?.map(|skill| skill.path))
}

/// One line for each skill that does not load, with the cause and the fix.
pub fn problems(home: &OpenHome, workdir: Option<&Path>) -> Result<Vec<String>> {
    let library = library(home, workdir);
    library.refresh()?;
    Ok([library.problems()?, library.shadowed()?].concat().iter().map(ToString::to_string).collect())
}
