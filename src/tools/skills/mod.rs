//! Finding and reading skills.

use anyhow::Result;

use super::{Equipment, Kit};

pub fn equip(_kit: &Kit, _equipment: &mut Equipment) -> Result<()> {
    Ok(())
}

/// The folder of the skill with this name, if the session can use one.
pub fn folder_of(_kit: &Kit, _name: &str) -> Result<Option<std::path::PathBuf>> {
    Ok(None)
}
