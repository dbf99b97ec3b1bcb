//! The web, the browser and MCP servers.

use anyhow::Result;

use super::{Equipment, Kit};

pub fn equip(_kit: &Kit, _equipment: &mut Equipment) -> Result<()> {
    Ok(())
}
