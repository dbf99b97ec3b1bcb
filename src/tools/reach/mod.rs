//! The web, the browser and MCP servers.

mod browser;
mod last_words;
pub mod mcp;
mod page;
mod web;

use anyhow::Result;
use habitus_memory::OWNER;
use reqwest::redirect::Policy;

use super::{Equipment, Kit};
use crate::agent::ToolOutput;
use browser::Browser;
use web::guard::Guard;
pub use web::parser::run_parser_if_asked;
use web::{Fetcher, WebExtract, WebSearch};

/// Starts nothing and connects to nothing.
pub fn equip(kit: &Kit, equipment: &mut Equipment) -> Result<()> {
    let (home, tools) = (&kit.home, &mut equipment.tools);
    // Logins, bound secrets and the private network are the owner's.
    let is_owner = kit.session.person == OWNER;
    let guard = Guard::new(home, is_owner);
    let secrets = if is_owner { home.settings.web.secrets.clone() } else { Vec::new() };
    tools.add(WebExtract::new(Fetcher { home: home.clone(), guard: guard.clone(), secrets }));
    match WebSearch::configured(home) {
        Ok(search) => search.into_iter().for_each(|search| tools.add(search)),
        Err(error) => kit.link.notice(format!("web_search is off: {error:#}")),
    }
    if is_owner && Browser::is_available(&home.settings.browser) {
        tools.add(Browser::new(home, guard, kit.sandbox.clone()));
    }
    let servers = mcp::Servers::new(home);
    if is_owner && servers.names().next().is_some() {
        tools.add(mcp::Mcp { servers, sandbox: kit.sandbox.clone() });
    }
    Ok(())
}

/// Errors too can quote what a stranger wrote.
fn as_outside(outcome: Result<ToolOutput>) -> ToolOutput {
    ToolOutput { outside: true, ..outcome.unwrap_or_else(|error| ToolOutput::failure(format!("{error:#}"))) }
}

/// For a service that the owner named: a redirect elsewhere would take its key along, and go round the guard.
fn same_origin_redirects() -> Policy {
    Policy::custom(|attempt| match attempt.previous() {
        earlier @ [first, ..] if earlier.len() <= 5 && first.origin() == attempt.url().origin() => attempt.follow(),
        _ => attempt.stop(),
    })
}
