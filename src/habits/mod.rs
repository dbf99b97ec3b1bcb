//! Habits: a skill's script, proven against the agent's own work, that then runs in the agent's place.
//!
//! After the agent does a [`Task`], `advance` has a script written, rehearses it and promotes it. Before the next
//! time, [`perform`] runs it. Every doubt goes back to the agent. Nothing here knows a job's schedule or its runs, or
//! any front end.

mod advance;
mod agreement;
mod alteration;
mod chat;
mod effects;
mod figures;
mod formation;
mod habit;
mod header;
mod images;
mod learner;
mod news;
mod outputs;
mod parameters;
mod perform;
mod promotion;
mod proving;
mod recording;
mod rehearsal;
pub mod store;
mod subject;
mod summary;
mod task;
mod withholding;
mod writer;

use anyhow::Result;
pub use formation::Formation;
pub use habit::{Habit, State};
use habitus_config::template::{fill, section};
use habitus_memory::journal::Kind;
pub use parameters::parse_parameters;
pub use perform::{RunContext, RunOutcome, perform, takeover_is_whole};
use sha2::{Digest, Sha256};
pub use subject::Subject;
pub use summary::Summary;
pub use task::Task;

use crate::learning::is_owner;
use crate::tools::{Registry, ToolContext};

/// The name under which a job's session keeps the carry-over that the agent set.
pub const CARRY_OVER: &str = "carry_over";

/// Lets the owner's private conversations run habits, and keeps a job's agent from reading its habit's script.
pub fn register(context: &ToolContext, registry: &mut Registry) -> Result<()> {
    if context.session.kind == Kind::Job {
        withholding::register(context, registry)
    } else if is_owner(&context.session) && !context.session.shared {
        chat::register(context, registry)
    } else {
        Ok(())
    }
}

/// One of the notes to the model, filled in.
fn wording(name: &str, values: &[(&str, &str)]) -> String {
    fill(section(include_str!("prompts/notes.md"), name), values)
}

/// Stored proofs hold these digests, so a change to how they are made would void every habit.
fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(Sha256::digest(part));
    }
    habitus_config::hex(&hash.finalize()[..12])
}
