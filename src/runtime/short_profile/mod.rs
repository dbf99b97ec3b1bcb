//! The prompt for a small model: brief rules, fewer tools, and the working folder's file names.

mod files;

use anyhow::Result;
use habitus_config::template::fill;
use habitus_memory::ToolSpec;
use habitus_memory::journal::{Prompt, Session};
use serde_json::Value;

use crate::agent::{Agent, ForSmallModels, Tool, Toolbox, spec_from_markdown};
use crate::link::Link;
use crate::tools::call::CallKind;

pub async fn compose_prompt(agent: &Agent, session: &Session, link: &Link) -> Result<Prompt> {
    let [_, mut context, volatile] = agent.compose_prompt(session, link).await?.tiers;
    // The person has just been told of any fault in SOUL.md.
    let soul = agent.soul(&Link::detached())?.unwrap_or_default();
    let stable = format!("{}\n{soul}", include_str!("rules.md")).trim().to_owned();
    if agent.tools.names().any(|name| CallKind::of(name, &Value::Null) == CallKind::FileRead) {
        let folder = session.workdir.clone();
        let names = tokio::task::spawn_blocking(move || files::list(&folder)).await?;
        context = format!("{context}\n{}", fill(include_str!("files.md"), &[("names", &names)]));
    }
    Ok(Prompt { tools: offered(&agent.tools), tiers: [stable, context, volatile] })
}

fn offered(tools: &Toolbox) -> Vec<ToolSpec> {
    let offer = |(spec, tool): (&ToolSpec, &dyn Tool)| match tool.traits().for_small_models {
        ForSmallModels::No => None,
        ForSmallModels::Unchanged => Some(spec.clone()),
        ForSmallModels::Shortened(markdown) => Some(spec_from_markdown(&spec.name, markdown)),
    };
    tools.names().filter_map(|name| tools.get(name)).filter_map(offer).collect()
}
