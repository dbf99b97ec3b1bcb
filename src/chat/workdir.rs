//! The folder that a chat's new session works in.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use habitus_config::{Config, expand_tilde};
use habitus_memory::OWNER;
use sha2::{Digest, Sha256};

use crate::outbox::Chat;

/// The owner's may be set for each gateway. Otherwise each person has one in the home, made if it is missing.
pub fn workdir(config: &Config, chat: &Chat) -> Result<PathBuf> {
    let chosen = config.settings.gateways.get(&chat.gateway).and_then(|settings| settings.workdir.as_deref());
    if chat.is_owners()
        && let Some(folder) = chosen.map(expand_tilde)
    {
        let key = format!("gateways.{}.workdir", chat.gateway);
        ensure!(folder.is_absolute() && folder.is_dir(), "{key} must be the full path of a folder that exists");
        return Ok(folder);
    }
    let digest = habitus_config::hex(&Sha256::digest(&chat.person)[..8]);
    let folder = config.paths.chats().join(if chat.is_owners() { OWNER } else { &digest });
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    Ok(folder)
}
