//! Roles: named prompts for subagents, from the home's `agents/` or a skill's own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use habitus_config::{text, yaml};
use serde::Deserialize;

use super::skills;
use crate::home::OpenHome;

const SIZE_LIMIT: u64 = 256 * 1024;

#[derive(Default)]
pub struct Role {
    pub prompt: String,
    /// The most that it may use.
    pub tools: Option<Vec<String>>,
    pub model: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Header {
    tools: Option<Vec<String>>,
    model: Option<String>,
    /// For people, and for other programs that read the same file.
    #[serde(rename = "name")]
    _name: String,
    #[serde(rename = "description")]
    _description: String,
    #[serde(rename = "color")]
    _color: String,
}

/// Finds `role` in the home, or `skill/role` in that skill. A bare name may also be in one of `skills_in_use`.
pub fn find(home: &OpenHome, workdir: Option<&Path>, name: &str, skills_in_use: &[String]) -> Result<Role> {
    let of_skill = |skill: &str| anyhow::Ok(skill_folder(home, workdir, skill)?.map(|folder| folder.join("agents")));
    let (role, folders) = match name.split_once('/') {
        Some((skill, role)) => (role, vec![of_skill(skill)?.with_context(|| format!("there is no skill `{skill}`"))?]),
        None => {
            let in_skills = skills_in_use.iter().filter_map(|skill| of_skill(skill).transpose());
            (name, in_skills.chain([Ok(home.paths.roles())]).collect::<Result<_>>()?)
        }
    };
    let known: Vec<_> = folders.iter().flat_map(|folder| in_folder(folder)).collect();
    match known.iter().find(|(known, _)| known.eq_ignore_ascii_case(role.trim_end_matches(".md"))) {
        Some((_, path)) => read(path).or_else(|error| {
            let is_watched = path.starts_with(home.paths.roles()) && home.daemon_is_up();
            is_watched.then(|| read(&home.paths.last_good(path)).ok()).flatten().ok_or(error)
        }),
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
    parse(&text::read(path, SIZE_LIMIT)?).with_context(|| path.display().to_string())
}

fn parse(source: &str) -> Result<Role> {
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
        prompt: lines[closing + 1..].join("\n").trim().to_owned(),
        tools: header.tools.map(split),
        model: header.model,
    })
}
