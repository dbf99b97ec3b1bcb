//! `search` and `index`.

use std::io::{self, BufRead, Read};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use habitus_config::{Config, clip};
use habitus_memory::search::{Hit, IndexStatus, MOST_RESULTS, Query, Request, Search};
use habitus_memory::{OWNER, Scope};
use jiff::tz::TimeZone;

use super::{count, parse_person};
use crate::cli::{BadCall, Global};
use crate::home::OpenHome;
use crate::tools::memory;

const LONGEST_QUERY: u64 = 1 << 16;

#[derive(Args)]
pub struct Arguments {
    /// Any text; put a phrase in double quotes
    #[arg(required_unless_present = "stdin", allow_hyphen_values = true)]
    query: Option<String>,
    /// More words of the query
    #[arg(hide = true)]
    more: Vec<String>,
    /// Show at most N results
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..=MOST_RESULTS as i64))]
    limit: u32,
    /// Only from this day, month or year on, such as 2026-03-09
    #[arg(long, value_name = "DATE")]
    since: Option<String>,
    /// Only up to the end of this day, month or year
    #[arg(long, value_name = "DATE")]
    until: Option<String>,
    /// Only from this front end or kind of session, such as chat, import or job; `memory` for facts
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Only messages in this role
    #[arg(long, value_parser = ["user", "assistant", "tool"])]
    role: Option<String>,
    /// Search this person's sessions and memory
    #[arg(long, value_name = "NAME", default_value = OWNER, value_parser = parse_person)]
    person: String,
    /// Answer one query for each line of standard input
    #[arg(long, conflicts_with = "query")]
    stdin: bool,
}

impl Arguments {
    /// An option overrides the same filter in the text.
    fn request(&self, text: &str, zone: &TimeZone) -> Result<Request> {
        let mut query = Query::parse(text, zone);
        let options = [("since", &self.since), ("until", &self.until), ("source", &self.source), ("role", &self.role)];
        for (name, value) in options {
            let Some(value) = value else { continue };
            let is_valid = query.filter.take(&format!("{name}:{value}"), zone);
            if !is_valid {
                let form = if name == "source" { "chat" } else { "2026-03-09, 2026-03 or 2026" };
                return Err(BadCall::new(format!("--{name} cannot be `{value}`; write it like {form}")));
            }
        }
        Ok(Request { query, scope: Scope::person(&self.person), limit: self.limit as usize, in_view: None })
    }
}

pub fn search(arguments: &Arguments, global: Global) -> Result<ExitCode> {
    let home = OpenHome::open()?;
    let search = memory::search_index(&home);
    let zone = home.config.settings.time_zone();
    let answer = |text: &str| {
        let hits = memory::find(&home, &search, &arguments.request(text, &zone)?)?;
        global.output().print(&hits, || {
            if hits.is_empty() {
                return "Nothing found.".to_owned();
            }
            hits.iter().map(|hit| describe(&home.config, hit)).collect()
        })
    };
    if let Some(first) = &arguments.query {
        return answer(&format!("{first} {}", arguments.more.join(" ")));
    }
    let mut input = io::stdin().lock();
    let mut line = Vec::new();
    while input.by_ref().take(LONGEST_QUERY).read_until(b'\n', &mut line)? > 0 {
        if !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
        answer(&String::from_utf8_lossy(&line))?;
        line.clear();
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(config: &Config, hit: &Hit) -> String {
    let name = hit.session.clone().unwrap_or_else(|| format!("memory #{}", hit.fact.unwrap_or_default()));
    let heading =
        format!("{name}  {}  {}", config.local_time(hit.at), clip::line(hit.title.as_deref().unwrap_or(""), 60));
    let role = hit.role.map(|role| format!("{}: ", role.name())).unwrap_or_default();
    format!("{}\n    {role}{}\n", heading.trim_end(), hit.snippet)
}

pub fn index(update: fn(&Search) -> Result<IndexStatus>, global: Global) -> Result<ExitCode> {
    let home = OpenHome::open()?;
    memory::facts(&home).take_in_all_edits(&Scope::person(OWNER))?;
    let status = update(&memory::search_index(&home))?;
    global.output().print(&status, || {
        let messages = count(status.messages as usize, "message");
        let facts = count(status.facts as usize, "fact");
        format!("The index holds {messages} and {facts} in {:.1} MB.", status.bytes as f64 / 1e6)
    })
}
