//! The outer loop: triggers, the review, the gate, the sweep and proposals.
//!
//! During a turn, [`hook`] only takes notes and queues tasks. [`work_due`] does them afterwards.

pub mod budget;
pub mod check;
pub mod commands;
pub mod draft;
pub mod due;
mod form;
pub mod gate;
mod habit_formation;
mod hook;
pub mod manage;
mod merge;
pub mod owner;
mod proposals;
pub mod queue;
pub mod review;
mod setup_faults;
pub mod snapshot;
mod store;
mod sweep;
pub mod trial;
mod triggers;
mod unlearn;
pub mod uses;
mod verify;
pub mod work;

use std::path::Path;
use std::sync::Arc;

use habitus_config::template::{fill, section};
use habitus_memory::OWNER;
use habitus_memory::journal::Session;
use habitus_sandbox::Permissions;
use habitus_skills::Library;

pub use self::due::work_due;
pub use self::habit_formation::HabitFormation;
pub use self::proposals::Proposal;
pub use self::queue::backlog;
pub use self::store::proposals::{
    SkillProposalId, count_waiting as count_proposals, fingerprint as proposals_fingerprint,
};
pub use self::store::queue::fingerprint as queue_fingerprint;
pub use self::sweep::Sweep;
pub use self::verify::{Verification, verify};
use crate::home::OpenHome;
use crate::tools::{Registry, ToolContext, skills};

/// Adds `skill_manage`, and the hook that keeps the ledger and queues reviews.
pub fn register(context: &ToolContext, habits: &'static dyn HabitFormation, registry: &mut Registry) {
    registry.tools.add(manage::SkillManage);
    registry.hooks.push(Arc::new(hook::Learner::new(context, habits)));
}

/// What decides the state of the skills in one library. Its methods that are not `async` block on the disk.
#[derive(Clone)]
pub struct Curator {
    pub home: OpenHome,
    pub library: Library,
    /// What its checks may do beyond the settings, such as read a variable that a job was granted.
    permissions: Permissions,
}

impl Curator {
    /// With a working folder, that project's skills are in reach too.
    pub fn new(home: &OpenHome, workdir: Option<&Path>) -> Self {
        Self { home: home.clone(), library: skills::library(home, workdir), permissions: Permissions::default() }
    }

    pub fn with_permissions(self, permissions: Permissions) -> Self {
        Self { permissions, ..self }
    }

    pub fn of(home: &OpenHome, session: &Session) -> Self {
        Self::new(home, Some(&session.workdir))
    }
}

pub fn is_owner(session: &Session) -> bool {
    session.person == OWNER
}

/// One of the outer loop's notes to the model, filled in.
fn wording(name: &str, values: &[(&str, &str)]) -> String {
    fill(section(include_str!("prompts/notes.md"), name), values)
}
