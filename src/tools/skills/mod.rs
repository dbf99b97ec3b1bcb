//! Finding and reading skills.

pub mod foreign;
mod listing;
mod router;
mod routes;
mod tools;
mod view;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use habitus_memory::OWNER;
use habitus_skills::{Library, Origin, Skill, State};

use super::{Equipment, Kit};
use crate::agent::prompt::{fill, section};
use crate::home::OpenHome;
use crate::sandbox::Sandbox;

pub fn equip(kit: &Kit, equipment: &mut Equipment) -> Result<()> {
    let shelf = Shelf::of(kit);
    equipment.tools.add(tools::List(shelf.clone()));
    equipment.tools.add(tools::View(shelf.clone()));
    equipment.hooks.push(Arc::new(router::Router::new(shelf, kit)));
    Ok(())
}

/// The home's library and, given a working folder, its project's skills.
pub fn library(home: &OpenHome, workdir: Option<&Path>) -> Library {
    Library::open(&home.paths, &home.db, &home.settings.skills, workdir)
}

/// Reads the folders again, and gives one line for each skill that does not load, with the cause and the fix.
pub fn problems(home: &OpenHome, workdir: Option<&Path>) -> Result<Vec<String>> {
    let library = library(home, workdir);
    library.refresh()?;
    let (unloaded, skills) = ([library.problems()?, library.shadowed()?].concat(), library.list()?);
    Ok(unloaded.iter().map(ToString::to_string).chain(skills.iter().filter_map(routes::problem)).collect())
}

/// What a skill needs and this machine lacks just now.
pub fn missing(home: &OpenHome, skill: &Skill) -> Vec<String> {
    let tools =
        skill.needs.tools.iter().filter(|name| foreign::is_lacking(name)).map(|name| format!("the tool {name}"));
    skill.needs.missing(|name| home.env.get(name).is_some()).into_iter().chain(tools).collect()
}

/// The library as one session sees it.
#[derive(Clone)]
struct Shelf {
    home: OpenHome,
    library: Library,
    sandbox: Arc<Sandbox>,
    for_guest: bool,
}

impl Shelf {
    fn of(kit: &Kit) -> Self {
        let library = library(&kit.home, Some(&kit.session.workdir));
        Self { home: kit.home.clone(), library, sandbox: kit.sandbox.clone(), for_guest: kit.session.person != OWNER }
    }

    /// A learned skill can hold details of the owner's work.
    fn shows(&self, skill: &Skill) -> bool {
        !(self.for_guest && skill.origin == Origin::Learned)
    }

    /// Whether the model is told of it unasked.
    fn offers(&self, skill: &Skill) -> bool {
        self.shows(skill) && !skill.manual && skill.state != State::Quarantined
    }

    /// A first scan of a large library takes seconds, which other sessions must not wait for.
    async fn off_thread<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        let shelf = self.clone();
        tokio::task::spawn_blocking(move || work(&shelf)).await?
    }
}

fn wording(name: &str, values: &[(&str, &str)]) -> String {
    fill(section(include_str!("prompts/notes.md"), name), values)
}
