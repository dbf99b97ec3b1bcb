//! Running a script in the sandbox, with a socket of its own through which it reaches tools, the model and people.
//!
//! A [`Script`] is what runs, and a [`ScriptServer`] answers its `habitus tool`, `ask` and `send`. Nothing here knows
//! whether the script belongs to a job, a habit or a rehearsal: the caller says what it may do.

mod downloads;
mod log;
mod owner;
mod schema;
mod script;
mod server;
mod tool_calls;
pub mod wire;

pub use downloads::{Downloads, host_of, links_in};
pub use log::{Ask, RequestLog};
pub use owner::handle_as_owner;
pub use schema::json_in;
pub use script::{Inputs, Program, Script, ScriptRun};
pub use server::{ScriptLimits, ScriptServer, for_copy_of};

/// A skill's script, within its folder.
pub const RUN: &str = "scripts/run";
pub const CARRY_OVER_BYTES: usize = 2048;
