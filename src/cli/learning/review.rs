//! `review`: one list of what waits for the owner, whether it is a skill or a memory.

use std::fmt::Write;
use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use habitus_config::{Config, atomic, text};
use habitus_memory::facts;
use serde::Serialize;
use serde_json::json;

use crate::cli::{BadCall, Global};
use crate::habits::{Habit, Summary};
use crate::home::OpenHome;
use crate::learning::{Curator, Proposal, SkillProposalId};
use crate::tools::memory;

const LARGEST_EDIT: u64 = 1 << 20;
const STEPS_SHOWN: usize = 8;

#[derive(Subcommand)]
pub enum Decision {
    /// Make the change
    Approve { id: String },
    /// Change its text in $VISUAL or $EDITOR, then make it
    Edit {
        id: String,
        /// Take the new text from this file instead
        #[arg(long, value_name = "FILE")]
        file: Option<PathBuf>,
    },
    /// Drop the change; it will not be proposed again
    Reject { id: String },
}

/// A memory's id starts with `m`.
#[derive(Clone, Copy)]
enum Id {
    Skill(SkillProposalId),
    Memory(facts::FactProposalId),
}

impl Id {
    fn parse(id: &str) -> Result<Self> {
        let parsed = match id.trim().strip_prefix(['m', 'M']) {
            Some(number) => number.parse().map(Self::Memory),
            None => id.trim().parse().map(Self::Skill),
        };
        parsed.map_err(|_| BadCall::new(format!("`{id}` is not a proposal's id; `habitus review` lists them")))
    }
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Waiting {
    Skill(Proposal),
    Memory(Memory),
    Habit {
        #[serde(flatten)]
        summary: Summary,
        script: String,
    },
}

#[derive(Serialize)]
struct Memory {
    id: String,
    at: jiff::Timestamp,
    file: &'static str,
    why: String,
    person: String,
    session: Option<String>,
    diff: String,
}

impl From<facts::Proposal> for Memory {
    fn from(proposal: facts::Proposal) -> Self {
        let facts::Proposal { id, at, person, target, old_text, text, session, why, .. } = proposal;
        let side = |sign: char, text: Option<String>| -> String {
            text.unwrap_or_default().lines().flat_map(|line| [sign.to_string(), line.into(), "\n".into()]).collect()
        };
        let file = target.file_name();
        let person = person.name().into();
        let diff = side('-', old_text) + &side('+', text);
        Self { id: format!("m{id}"), at, file, why, person, session, diff }
    }
}

pub fn run(decision: Option<Decision>, global: Global) -> Result<ExitCode> {
    let home = OpenHome::open()?;
    let curator = Curator::new(&home, std::env::current_dir().ok().as_deref());
    let facts = memory::facts(&home);
    let approve = |id: Id, edited: Option<&str>| match id {
        Id::Skill(id) => curator.approve(id, edited).map(|skill| match skill.removed {
            true => format!("Removed skill {}.", skill.name),
            false => format!("Approved. Skill {} is in the state `{}`.", skill.name, skill.state),
        }),
        Id::Memory(id) => facts.approve(id, edited.map(str::trim)).map(|_| "Approved. Memory is changed.".to_owned()),
    };
    let habits = Habit::proposed(&home.db)?;
    let habit = |id: &str| habits.iter().find(|habit| habit.id().eq_ignore_ascii_case(id.trim())).cloned();
    let (id, status, said) = match &decision {
        Some(Decision::Approve { id }) if let Some(habit) = habit(id) => {
            (id, "approved", format!("Approved. {} now runs as a habit.", habit.approve(&home)?.name))
        }
        Some(Decision::Reject { id }) if let Some(habit) = habit(id) => {
            (id, "rejected", habit.reject(&home).map(|()| "Rejected. The agent goes on doing the work.".to_owned())?)
        }
        Some(Decision::Edit { id, .. }) if habit(id).is_some() => {
            return Err(BadCall::new("edit the skill's scripts/run by hand, then approve it"));
        }
        None => {
            let skills = curator.proposals()?.into_iter().map(Waiting::Skill);
            let mut all: Vec<_> =
                skills.chain(facts.proposals()?.into_iter().map(|it| Waiting::Memory(it.into()))).collect();
            for habit in &habits {
                all.push(Waiting::Habit { summary: habit.summary(&home)?, script: habit.script(&home)? });
            }
            return global.output().print(&all, || render(&home.config, &all).unwrap_or_default());
        }
        Some(Decision::Approve { id }) => (id, "approved", approve(Id::parse(id)?, None)?),
        Some(Decision::Reject { id }) => {
            match Id::parse(id)? {
                Id::Skill(id) => curator.reject(id)?,
                Id::Memory(id) => drop(facts.reject(id)?),
            }
            (id, "rejected", "Rejected. It will not be proposed again.".to_owned())
        }
        Some(Decision::Edit { id, file }) => {
            let parsed = Id::parse(id)?;
            let proposed = match parsed {
                Id::Skill(id) => curator.proposed_text(id)?,
                Id::Memory(id) => {
                    let found = facts.proposals()?.into_iter().find(|proposal| proposal.id == id);
                    let found = found.context("no such memory is waiting; `habitus review` lists them")?;
                    found.text.or(found.old_text).unwrap_or_default()
                }
            };
            let apply = |file: &Path| {
                let edited = text::read(file, LARGEST_EDIT)?;
                ensure!(!edited.trim().is_empty(), "the text is empty, so nothing was changed");
                approve(parsed, Some(&edited))
            };
            (id, "approved", file.as_deref().map_or_else(|| in_editor(&home.config, &proposed, apply), apply)?)
        }
    };
    global.output().print(&json!({"id": id, "status": status}), || said)
}

/// Lets the owner edit `text`, and hands the file to `apply`. If that fails, the file is kept.
fn in_editor(config: &Config, text: &str, apply: impl Fn(&Path) -> Result<String>) -> Result<String> {
    let chosen = ["VISUAL", "EDITOR"].iter().find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()));
    let editor = chosen.or_else(|| stdin().is_terminal().then(|| "vi".to_owned()));
    let editor = editor.ok_or_else(|| BadCall::new("set EDITOR, or give the new text with --file FILE"))?;
    let file = config.paths.cache().join(format!("proposal-{}.md", std::process::id()));
    atomic::write_private(&file, text)?;
    // The variable may hold options, as in `code --wait`.
    let status = Command::new("/bin/sh").arg("-c").arg(format!("{editor} \"$0\"")).arg(&file).status()?;
    let kept = || format!("the proposal still waits, and your text is in {}", file.display());
    ensure!(status.success(), "`{editor}` ended with {status}; {}", kept());
    let said = apply(&file).with_context(kept)?;
    let _ = std::fs::remove_file(&file);
    Ok(said)
}

fn render(config: &Config, all: &[Waiting]) -> Result<String, std::fmt::Error> {
    if all.is_empty() {
        return Ok("Nothing waits for you.".to_owned());
    }
    let mut out = String::new();
    for waiting in all {
        match waiting {
            Waiting::Habit { summary: Summary { id, name, since, reason, .. }, script } => {
                writeln!(
                    out,
                    "[{id}] run a script for {name}, {}\n  Waits:   {reason}\n\n{script}",
                    config.local_time(*since)
                )?;
            }
            Waiting::Skill(proposal) => render_skill(&mut out, config, proposal)?,
            Waiting::Memory(Memory { id, at, file, why, person, session, diff }) => {
                writeln!(out, "[{id}] change {file} of {person}, {}\n  Waits:   {why}", config.local_time(*at))?;
                session.iter().try_for_each(|session| writeln!(out, "  From:    session {session}"))?;
                writeln!(out, "\n{diff}")?;
            }
        }
    }
    Ok(out + "Decide with `habitus review approve ID`, `edit ID` or `reject ID`.")
}

fn render_skill(out: &mut String, config: &Config, proposal: &Proposal) -> std::fmt::Result {
    let Proposal { id, skill, action, why, author, reason, steps, diff, .. } = proposal;
    let absorbs = if proposal.absorbs.is_empty() { String::new() } else { proposal.absorbs.join(", ") + " into " };
    writeln!(out, "[{id}] {action} {absorbs}skill {skill}, {}", config.local_time(proposal.at))?;
    writeln!(out, "  Waits:   {why}\n  Reason:  {reason} ({author})")?;
    if !diff.is_empty() {
        writeln!(out, "  Check:   {}", if proposal.checked { "passed" } else { "none was passed" })?;
    }
    if let (Some(person), Some(session), Some(request)) = (&proposal.person, &proposal.session, &proposal.request) {
        writeln!(out, "  From:    session {session}, in which {person} said: {request}")?;
    }
    for (number, step) in steps.iter().enumerate().skip(steps.len().saturating_sub(STEPS_SHOWN)) {
        writeln!(out, "  {:<8} {step}", format!("Step {}:", number + 1))?;
    }
    writeln!(out, "\n{diff}")
}
