//! `skill list`, `find` and `show`.

use std::process::ExitCode;

use anyhow::Result;
use habitus_config::clip;
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Match, Skill, State};
use serde_json::{Value, json};

use super::{Desk, table};
use crate::cli::BadCall;
use crate::cli::output::progress;
use crate::tools::skills::missing;

const DESCRIPTION_CHARACTERS: usize = 72;

pub(super) fn list(desk: &Desk, state: Option<&str>) -> Result<ExitCode> {
    for problem in [desk.library.problems()?, desk.library.shadowed()?].concat() {
        progress(format!("warning: {problem}"));
    }
    let mut skills = desk.library.list()?;
    if skills.is_empty() && !desk.output.json {
        progress("No skills yet. The agent learns them from its work, and `habitus skill add` installs them.");
    }
    skills.retain(|skill| state.is_none_or(|state| skill.state.as_str() == state));
    let row = |skill: &Skill| [skill.name.clone(), standing(skill), skill.origin.to_string(), about(desk, skill)];
    let listed: Vec<_> = skills.iter().map(|skill| desk.listed(skill)).collect();
    desk.output.print(&listed, || table(&skills.iter().map(row).collect::<Vec<_>>()))
}

pub(super) fn find(desk: &Desk, text: &str, limit: usize) -> Result<ExitCode> {
    let matches = desk.library.find(text, limit)?;
    if matches.is_empty() && !desk.output.json {
        progress("No skill matches.");
    }
    let entry = |found: &Match| {
        let mut entry = json!(desk.listed(&found.skill));
        entry["confidence"] = json!((f64::from(found.confidence) * 1e3).round() / 1e3);
        entry["from_graph"] = json!(found.from_graph);
        entry
    };
    let row = |Match { skill, confidence, .. }: &Match| {
        [format!("{confidence:.2}"), skill.name.clone(), standing(skill), about(desk, skill)]
    };
    desk.output
        .print(&Value::from_iter(matches.iter().map(entry)), || table(&matches.iter().map(row).collect::<Vec<_>>()))
}

pub(super) fn show(desk: &Desk, name: &str, file: Option<&str>) -> Result<ExitCode> {
    let (skill, files) = desk.library.load(&desk.usable(name)?)?;
    let text = files.text(file.unwrap_or(MAIN_FILE)).map_err(BadCall::new)?;
    let paths: Vec<&str> = files.iter().map(|(path, _)| path).collect();
    let revision = desk.library.revision(skill.revision)?;
    let holders = desk.library.holders(&skill)?;
    let mut report = json!(desk.listed(&skill));
    report["revision"] = json!(revision);
    report["used_by"] = json!(holders);
    report["files"] = json!(paths);
    report["text"] = json!(text);
    desk.output.print(&report, || {
        if file.is_some() {
            return text;
        }
        let why = if skill.state == State::Active { String::new() } else { format!(" ({})", skill.state_reason) };
        let facts = [
            ("Folder", skill.path.display().to_string()),
            ("State", standing(&skill) + &why),
            (
                "Origin",
                skill.source.as_ref().map_or(skill.origin.to_string(), |source| format!("installed from {source}")),
            ),
            (
                "Revision",
                format!("{}, by {} on {}", revision.number, revision.author, desk.home.config.local_time(revision.at)),
            ),
            ("Session", revision.source.session.unwrap_or_default()),
            ("Last used", skill.last_used.map(|at| desk.home.config.local_time(at)).unwrap_or_default()),
            ("Used by", holders.join(", ")),
            ("Missing", missing(&desk.home.config, &skill).join(", ")),
            ("Problem", skill.problem.clone().unwrap_or_default()),
            ("Files", clip::line(&paths.join(", "), 600)),
        ];
        let rows = facts.into_iter().filter(|(_, value)| !value.is_empty()).map(|(label, value)| [label.into(), value]);
        format!("{}\n{text}", table(&rows.collect::<Vec<_>>()))
    })
}

fn standing(skill: &Skill) -> String {
    format!("{}{}", skill.state, if skill.pinned { ", pinned" } else { "" })
}

fn about(desk: &Desk, skill: &Skill) -> String {
    let description = clip::line(&skill.description, DESCRIPTION_CHARACTERS);
    match missing(&desk.home.config, skill).join(", ") {
        lacking if lacking.is_empty() => description,
        lacking => format!("(needs {lacking}) {description}"),
    }
}
