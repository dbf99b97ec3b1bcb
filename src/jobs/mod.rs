//! Jobs and their clock.

mod agent_run;
mod brief;
pub mod clock;
mod conclusion;
mod habit_run;
mod job;
pub mod runner;
pub mod runs;
mod script;
pub mod store;
mod tool;
mod view;
pub mod when;
mod worker_run;

use anyhow::Result;
pub use conclusion::offer;
pub use job::{Job, Spec};
pub use tool::register;
pub use view::{JobView, faults};

use crate::agent::Meter;
use crate::home::OpenHome;
use crate::protocol::{SessionHandle, SessionOptions};

/// Whoever assembles agents. A job's run talks to its session as any front end does.
pub trait Sessions: Send + Sync {
    fn meter(&self) -> Meter;

    /// `home` has the job's own budget and grants in its settings.
    fn open(&self, home: OpenHome, options: SessionOptions) -> Result<SessionHandle>;
}
