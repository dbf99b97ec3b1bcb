//! The web, the browser and MCP servers.

mod acp_lines;
mod browser;
mod last_words;
pub mod mcp;
mod page;
mod web;

use std::path::PathBuf;

use anyhow::Result;
use habitus_config::settings::GuestTool;
use habitus_memory::OWNER;
use habitus_memory::journal::Session;
use reqwest::redirect::Policy;
use sha2::{Digest, Sha256};
use url::Url;

use super::{Equipment, Kit};
use crate::agent::ToolOutput;
use crate::home::OpenHome;
pub use acp_lines::acp_lines;
use browser::Browser;
pub use last_words::LastWords;
use web::guard::Guard;
pub use web::parser::run_parser_if_asked;
use web::{Fetcher, WebExtract, WebSearch};

/// Starts nothing and connects to nothing.
pub fn equip(kit: &Kit, equipment: &mut Equipment) -> Result<()> {
    let (home, tools) = (&kit.home, &mut equipment.tools);
    // Logins, bound secrets and the private network are the owner's.
    let is_owner = kit.session.person == OWNER;
    let guard = Guard::new(home, is_owner);
    tools.add(WebExtract::new(fetcher(home, is_owner)));
    match WebSearch::configured(home) {
        Ok(search) => search.into_iter().for_each(|search| tools.add(search)),
        Err(error) => kit.link.notice(format!("web_search is off: {error:#}")),
    }
    if is_owner || home.settings.grants(&kit.session.person, GuestTool::Browser) {
        let browser = Browser::if_available(home, guard, kit.sandbox.clone(), &kit.session.person);
        browser.into_iter().for_each(|browser| tools.add(browser));
    }
    let servers = mcp::Servers::new(home);
    if is_owner && servers.names().next().is_some() {
        tools.add(mcp::Mcp { servers, sandbox: kit.sandbox.clone() });
    }
    Ok(())
}

pub fn fetcher(home: &OpenHome, is_owner: bool) -> Fetcher {
    let secrets = if is_owner { home.settings.web.secrets.clone() } else { Vec::new() };
    Fetcher { home: home.clone(), guard: Guard::new(home, is_owner), secrets }
}

/// Where a job's session keeps a download whole, so that a rehearsal can be given the same.
fn kept_path(home: &OpenHome, session: &Session, url: &Url) -> PathBuf {
    let name = habitus_config::hex(&Sha256::digest(url.as_str())[..8]);
    home.files_of(session).join(format!("download-{name}"))
}

pub fn kept_download(home: &OpenHome, session: &Session, url: &Url) -> Option<Vec<u8>> {
    std::fs::read(kept_path(home, session, url)).ok()
}

pub fn drop_downloads(home: &OpenHome, session: &Session) {
    let files = home.files_of(session).read_dir().into_iter().flatten().flatten();
    let downloads = files.filter(|file| file.file_name().to_string_lossy().starts_with("download-"));
    downloads.for_each(|file| drop(std::fs::remove_file(file.path())));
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
