//! Facts and past sessions.

mod hook;
mod provider;
mod search;
mod tool;

use std::sync::Arc;

use anyhow::Result;
use habitus_config::template::{fill, section};
use habitus_memory::facts::Facts;

pub use self::provider::Provider;
pub use self::search::{diagnose_index, find};
pub use self::tool::{MemoryTool, write_for};
use super::{Registry, ToolContext};
use crate::home::OpenHome;

/// The name under which a group chat's session keeps whether anyone but the owner has spoken in it.
pub const A_GUEST_SPOKE: &str = "a_guest_spoke";

pub fn register(context: &ToolContext, registry: &mut Registry) -> Result<()> {
    match context.learn {
        true => registry.tools.add(tool::WithLastCall),
        false => registry.tools.add(MemoryTool),
    }
    registry.tools.add(search::SessionSearch::new(&context.home));
    registry.hooks.push(Arc::new(hook::MemoryHook::new(context)));
    if let Some(mut provider) = Provider::configured(&context.home) {
        provider.servers.keep_connections(&mut registry.resources, "memory provider");
        registry.hooks.push(Arc::new(provider));
    }
    Ok(())
}

pub fn facts(home: &OpenHome) -> Facts {
    Facts::new(&home.config.paths, &home.db, &home.config.settings.memory)
}

fn wording(name: &str, values: &[(&str, &str)]) -> String {
    fill(section(include_str!("prompts/notes.md"), name), values)
}

/// Runs work that may wait for a lock or the disk.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
