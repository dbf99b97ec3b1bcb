//! `skill add` and `update`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use habitus_config::clip;
use habitus_skills::Skill;
use habitus_skills::install::{Offer, Package, Side, Update, UpdateOptions};
use serde_json::{Value, json};

use super::{Desk, counted};
use crate::cli::BadCall;
use crate::cli::output::progress;

/// Of each script, unless `--dry-run` shows all of it.
const LINES_SHOWN: usize = 20;

#[derive(Args)]
pub struct AddArguments {
    /// A folder, a SKILL.md, a zip, tar or tar.gz archive, or a git URL (URL#BRANCH for a branch or tag)
    source: String,
    /// Only these of the source's skills
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Put them in this folder under skills/
    #[arg(long, default_value = "", hide_default_value = true)]
    category: String,
    /// Show what would be installed, with whole scripts, and install nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

#[derive(Args)]
pub struct UpdateArguments {
    /// By default, every installed skill
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Settle conflicts in favour of this side
    #[arg(long, value_enum)]
    prefer: Option<Prefer>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Prefer {
    Local,
    Upstream,
}

pub(super) fn add(desk: &Desk, arguments: &AddArguments) -> Result<ExitCode> {
    let package = Package::fetch(&arguments.source)?;
    package.skipped.iter().for_each(|cause| progress(format!("warning: left out {cause}")));
    let offers: Vec<&Offer> = match arguments.names.is_empty() {
        true => package.offers.iter().collect(),
        false => arguments.names.iter().map(|name| package.offer(name)).collect::<Result<_>>().map_err(BadCall::new)?,
    };
    let lines = if arguments.dry_run { usize::MAX } else { LINES_SHOWN };
    let (entries, texts): (Vec<Value>, Vec<String>) =
        offers.iter().map(|offer| preview(offer, lines)).collect::<Result<_>>()?;
    if arguments.dry_run {
        return desk.output.print(&entries, || texts.concat());
    }
    let asks = !arguments.yes && io::stdin().is_terminal() && io::stderr().is_terminal();
    if asks {
        progress(format!("{}Install {}? [y/N]", texts.concat(), counted(offers.len(), "skill")));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was installed");
    }

    let mut installed = Vec::new();
    let mut text = String::new();
    let mut refusals = Vec::new();
    for ((offer, preview), shown) in offers.iter().zip(entries).zip(texts) {
        match desk.library.install(&package, offer, &arguments.category) {
            Ok(skill) => {
                let listed = desk.listed(&skill);
                text += if asks { "" } else { &shown };
                text += &format!("Installed {} in {}\n", skill.name, skill.path.display());
                text.extend(listed.missing.iter().map(|need| format!("  It needs {need}, which is missing.\n")));
                let mut entry = json!(listed);
                entry["files"] = preview["files"].clone();
                entry["scripts"] = preview["scripts"].clone();
                installed.push(entry);
            }
            Err(error) => refusals.push(format!("cannot install {}: {error:#}", offer.name)),
        }
    }
    if installed.is_empty() {
        bail!("{}", refusals.join("\n"));
    }
    refusals.iter().for_each(|refusal| progress(format!("error: {refusal}")));
    desk.output.print(&installed, || text)?;
    Ok(ExitCode::from(u8::from(!refusals.is_empty())))
}

/// What a skill holds, as JSON and as text with the first `lines` of each script.
fn preview(offer: &Offer, lines: usize) -> Result<(Value, String)> {
    let files = offer.files()?;
    let paths: Vec<&str> = files.iter().map(|(path, _)| path).collect();
    let scripts: Vec<&str> = files.scripts().map(|(path, _)| path).collect();
    let mut text = format!("{}: {}\n", offer.name, clip::line(&offer.description, 200));
    text += &format!("  {}: {}\n", counted(paths.len(), "file"), clip::line(&paths.join(", "), 600));
    for path in &scripts {
        let script = files.text(path).unwrap_or_else(|_| "(a binary program)".to_owned());
        text += &format!("  Script {path}:\n");
        text.extend(script.lines().take(lines).map(|line| format!("    | {line}\n")));
        if let Some(more @ 1..) = script.lines().count().checked_sub(lines) {
            text += &format!("    … {}; --dry-run shows all\n", counted(more, "more line"));
        }
    }
    Ok((json!({"name": offer.name, "description": offer.description, "files": paths, "scripts": scripts}), text))
}

pub(super) fn update(desk: &Desk, arguments: &UpdateArguments) -> Result<ExitCode> {
    let named = arguments.names.iter().map(|name| desk.usable(name));
    let skills = if arguments.names.is_empty() { desk.library.list()? } else { named.collect::<Result<_>>()? };
    let mut by_source = BTreeMap::<&str, Vec<&Skill>>::new();
    for skill in &skills {
        match &skill.source {
            Some(source) => by_source.entry(source).or_default().push(skill),
            None if arguments.names.is_empty() => {}
            None => return Err(BadCall::new(format!("{} was not installed, so it has no source", skill.name))),
        }
    }
    let prefer = arguments.prefer.map(|side| if matches!(side, Prefer::Local) { Side::Local } else { Side::Upstream });
    let mut entries = Vec::new();
    let mut text = String::new();
    for (source, skills) in by_source {
        let package = Package::fetch(source);
        for skill in skills {
            let package = package.as_ref().map_err(|error| anyhow::anyhow!("{error:#}"));
            let outcome = package.and_then(|package| {
                desk.library.update(skill, package, UpdateOptions { prefer, dry_run: arguments.dry_run })
            });
            let (entry, lines) = describe(&skill.name, outcome, arguments.dry_run);
            entries.push(entry);
            text += &lines;
        }
    }
    desk.output.print(&entries, || if entries.is_empty() { "No skill is installed.".to_owned() } else { text })?;
    Ok(ExitCode::from(u8::from(
        entries.iter().any(|entry| entry["result"] == "conflict" || entry["result"] == "failed"),
    )))
}

fn describe(name: &str, outcome: Result<Update>, dry_run: bool) -> (Value, String) {
    match outcome {
        Ok(Update::Current) => (json!({"name": name, "result": "current"}), format!("{name} is up to date.\n")),
        Ok(Update::Updated { diff, kept_changes }) => {
            let (result, verb) = if dry_run { ("available", "Would update") } else { ("updated", "Updated") };
            let kept = if kept_changes { ", keeping the changes made here" } else { "" };
            let text = format!("{verb} {name}{kept}.\n{diff}");
            (json!({"name": name, "result": result, "kept_changes": kept_changes, "diff": diff}), text)
        }
        Ok(Update::Conflict { paths, local, upstream }) => {
            let text = format!(
                "{name} was not updated: there is a conflict in {}.\n\nChanged here:\n{local}\nChanged at the source:\n\
                 {upstream}\nEdit the skill to match, or run again with --prefer local or --prefer upstream.\n",
                paths.join(", ")
            );
            (json!({"name": name, "result": "conflict", "files": paths, "local": local, "upstream": upstream}), text)
        }
        Err(error) => (
            json!({"name": name, "result": "failed", "error": format!("{error:#}")}),
            format!("{name} was not updated: {error:#}\n"),
        ),
    }
}
