//! Roles: named prompts for subagents, from the home's `agents/` or a skill's own.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use habitus_config::{text, yaml};
use serde::Deserialize;

use super::skills;
use crate::home::OpenHome;

const SIZE_LIMIT: u64 = 256 * 1024;
const USUAL_TIMEOUT: u32 = 3_600;

#[derive(Default)]
pub struct Role {
    pub prompt: String,
    /// The most that it may use.
    pub tools: Option<Vec<String>>,
    pub model: Option<String>,
    pub runtime: Option<Runtime>,
}

/// An outside agent that does a role's work, spoken to over the Agent Client Protocol.
pub struct Runtime {
    /// The name of the role.
    pub role: String,
    pub command: Vec<String>,
    /// Secrets and entries of `.env` that it is given.
    pub variables: Vec<String>,
    pub timeout: Duration,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    tools: Option<Vec<String>>,
    model: Option<String>,
    /// A command line, or a list of its words.
    runtime: Option<Vec<String>>,
    env: Vec<String>,
    timeout: Option<NonZeroU32>,
    /// For people, and for other programs that read the same file.
    #[serde(rename = "name")]
    _name: String,
    #[serde(rename = "description")]
    _description: String,
    #[serde(rename = "color")]
    _color: String,
}

/// Finds a role that this agent's own loop can take on.
pub fn find(home: &OpenHome, workdir: Option<&Path>, name: &str, skills_in_use: &[String]) -> Result<Role> {
    let role = find_for_delegation(home, workdir, name, skills_in_use)?;
    ensure!(
        role.runtime.is_none(),
        "the role `{name}` has a `runtime`; leave it out, and have the prompt delegate to it"
    );
    Ok(role)
}

/// Finds `role` in the home, or `skill/role` in that skill. A bare name may also be in one of `skills_in_use`.
pub fn find_for_delegation(
    home: &OpenHome,
    workdir: Option<&Path>,
    name: &str,
    skills_in_use: &[String],
) -> Result<Role> {
    let of_skill = |skill: &str| anyhow::Ok(skill_folder(home, workdir, skill)?.map(|folder| folder.join("agents")));
    let (role, folders) = match name.split_once('/') {
        Some((skill, role)) => (role, vec![of_skill(skill)?.with_context(|| format!("there is no skill `{skill}`"))?]),
        None => {
            let in_skills = skills_in_use.iter().filter_map(|skill| of_skill(skill).transpose());
            (name, in_skills.chain([Ok(home.config.paths.roles())]).collect::<Result<_>>()?)
        }
    };
    let known: Vec<_> = folders.iter().flat_map(|folder| in_folder(folder)).collect();
    match known.iter().find(|(known, _)| known.eq_ignore_ascii_case(role.trim_end_matches(".md"))) {
        Some((_, path)) if path.starts_with(home.config.paths.roles()) => read(path).or_else(|error| {
            home.daemon_is_up().then(|| read(&home.config.paths.last_good(path)).ok()).flatten().ok_or(error)
        }),
        Some((_, path)) => {
            let role = read(path)?;
            // A skill may have been written by a stranger, or by the agent.
            ensure!(
                role.runtime.is_none(),
                "only the owner's roles may have a `runtime`; they can copy {} to {}",
                path.display(),
                home.config.paths.roles().display()
            );
            Ok(role)
        }
        // Skills written for Hermes name these two, which say only whether the subagent may delegate.
        None if matches!(name, "leaf" | "orchestrator" | "") => Ok(Role::default()),
        None if known.is_empty() => bail!("there is no role `{name}`, and none is defined; leave `role` out"),
        None => {
            let names: Vec<_> = known.into_iter().map(|(name, _)| name).collect();
            bail!("there is no role `{name}`; the roles are: {}", names.join(", "))
        }
    }
}

pub fn skill_folder(home: &OpenHome, workdir: Option<&Path>, name: &str) -> Result<Option<PathBuf>> {
    let library = skills::library(home, workdir);
    library.refresh()?;
    Ok(library.get(name)?.map(|skill| skill.path))
}

/// The roles in a folder, by name.
pub fn in_folder(folder: &Path) -> Vec<(String, PathBuf)> {
    let files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let markdown = files.filter(|path| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")));
    let mut roles: Vec<_> = markdown.filter_map(|path| Some((path.file_stem()?.to_str()?.to_owned(), path))).collect();
    roles.sort();
    roles
}

pub fn read(path: &Path) -> Result<Role> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    parse(&name, &text::read(path, SIZE_LIMIT)?).with_context(|| path.display().to_string())
}

fn parse(name: &str, source: &str) -> Result<Role> {
    let is_fence = |line: &str| line.trim() == "---";
    let lines: Vec<&str> = source.lines().collect();
    let Some(opening) = lines.iter().position(|line| !line.trim().is_empty()).filter(|at| is_fence(lines[*at])) else {
        return Ok(Role { prompt: source.trim().to_owned(), ..Role::default() });
    };
    let closing =
        (opening + 1..lines.len()).find(|at| is_fence(lines[*at])).context("the header has no closing `---`")?;
    // Blank lines in place of those above keep the line numbers in errors right.
    let header: Header = yaml::parse(&("\n".repeat(opening + 1) + &lines[opening + 1..closing].join("\n")))?;
    let split = |tools: Vec<String>| {
        tools.iter().flat_map(|list| list.split(',')).map(|tool| tool.trim().to_lowercase()).collect()
    };
    Ok(Role {
        runtime: runtime(name, &header)?,
        prompt: lines[closing + 1..].join("\n").trim().to_owned(),
        tools: header.tools.map(split),
        model: header.model,
    })
}

fn runtime(role: &str, header: &Header) -> Result<Option<Runtime>> {
    let Some(words) = &header.runtime else {
        ensure!(header.env.is_empty() && header.timeout.is_none(), "`env` and `timeout` need a `runtime`");
        return Ok(None);
    };
    ensure!(
        header.tools.is_none() && header.model.is_none(),
        "an outside agent has its own tools and model; take out `tools` and `model`, or `runtime`"
    );
    let command = match &words[..] {
        [line] => shlex::split(line).context("a quote in `runtime` is never closed")?,
        _ => words.clone(),
    };
    ensure!(!command.is_empty(), "`runtime` is empty; give the command that starts an ACP agent");
    let variables = header.env.iter().flat_map(|list| list.split(',')).map(|name| name.trim().to_owned()).collect();
    let timeout = Duration::from_secs(header.timeout.map_or(USUAL_TIMEOUT, NonZeroU32::get).into());
    Ok(Some(Runtime { role: role.to_owned(), command, variables, timeout }))
}
