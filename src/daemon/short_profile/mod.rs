//! The prompt for a small model: brief rules, fewer tools, and the working folder's file names.

use anyhow::Result;
use habitus_memory::journal::{Prompt, Session};

use crate::agent::Agent;
use crate::link::Link;

pub async fn compose_prompt(agent: &Agent, session: &Session, link: &Link) -> Result<Prompt> {
    agent.compose_prompt(session, link).await
}
