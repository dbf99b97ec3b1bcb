//! The outer loop: triggers, the review, the gate, the sweep and proposals.
//!
//! During a turn, [`hook`] only takes notes and queues tasks. [`work_due`] does them afterwards.

mod check;
mod commands;
mod draft;
mod due;
mod form;
mod gate;
pub mod habits;
mod hook;
mod manage;
mod merge;
pub mod owner;
mod proposals;
mod queue;
mod review;
mod setup_faults;
mod snapshot;
mod sweep;
mod trial;
mod triggers;
mod unlearn;
mod uses;
mod verify;
mod work;

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use habitus_memory::OWNER;
use habitus_memory::journal::Session;
use habitus_skills::Library;

pub use self::due::work_due;
pub use self::proposals::Proposal;

pub use self::queue::backlog;
pub use self::sweep::Sweep;
pub use self::verify::verify;
use crate::agent::prompt::{fill, section};
use crate::home::OpenHome;
use crate::tools::{Equipment, Kit, skills};

/// Adds `skill_manage`, and the hook that keeps the ledger and queues reviews.
pub fn equip(kit: &Kit, equipment: &mut Equipment) -> Result<()> {
    equipment.tools.add(manage::SkillManage);
    equipment.hooks.push(Arc::new(hook::Learner::new(kit)));
    habits::equip(kit, equipment)
}

/// What decides the state of the skills in one library. Its methods that are not `async` block on the disk.
#[derive(Clone)]
pub struct Curator {
    home: OpenHome,
    library: Library,
}

impl Curator {
    /// With a working folder, that project's skills are in reach too.
    pub fn new(home: &OpenHome, workdir: Option<&Path>) -> Self {
        Self { home: home.clone(), library: skills::library(home, workdir) }
    }

    fn of(home: &OpenHome, session: &Session) -> Self {
        Self::new(home, Some(&session.workdir))
    }
}

fn is_owner(session: &Session) -> bool {
    session.person == OWNER
}

/// One of the outer loop's notes to the model, filled in.
fn wording(name: &str, values: &[(&str, &str)]) -> String {
    fill(section(include_str!("prompts/notes.md"), name), values)
}
