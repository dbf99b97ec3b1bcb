//! The prompt for a small model: brief rules, fewer tools, and the working folder's file names.

mod files;

use anyhow::Result;
use habitus_memory::ToolSpec;
use habitus_memory::journal::{Prompt, Session};

use crate::agent::prompt::{fill, section};
use crate::agent::{Agent, spec_from_markdown};
use crate::link::Link;

/// Each has a section in tools.md.
const SHORTENED: [&str; 9] = [
    "terminal",
    "read_file",
    "search_files",
    "write_file",
    "patch",
    "memory",
    "skill_view",
    "web_search",
    "web_extract",
];
/// It exists only if the owner has set up servers for it, and its description names them.
const KEPT_WHOLE: &str = "mcp";

pub async fn compose_prompt(agent: &Agent, session: &Session, link: &Link) -> Result<Prompt> {
    let Prompt { tools, tiers: [_, mut context, volatile] } = agent.compose_prompt(session, link).await?;
    // The person has just been told of any fault in SOUL.md.
    let soul = agent.soul(&Link::detached())?.unwrap_or_default();
    let stable = format!("{}\n{soul}", include_str!("rules.md")).trim().to_owned();
    if agent.tools.get("read_file").is_some() {
        let folder = session.workdir.clone();
        let names = tokio::task::spawn_blocking(move || files::list(&folder)).await?;
        context = format!("{context}\n{}", fill(include_str!("files.md"), &[("names", &names)]));
    }
    Ok(Prompt { tools: shorten(tools), tiers: [stable, context, volatile] })
}

fn shorten(tools: Vec<ToolSpec>) -> Vec<ToolSpec> {
    let offered = SHORTENED.into_iter().filter(|name| tools.iter().any(|tool| tool.name == *name));
    let short = offered.map(|name| spec_from_markdown(name, section(include_str!("tools.md"), name)));
    short.chain(tools.iter().filter(|tool| tool.name == KEPT_WHOLE).cloned()).collect()
}
