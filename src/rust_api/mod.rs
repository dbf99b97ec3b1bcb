//! The public Rust API, for programs that run the agent in their own process.
//!
//! Other programs depend on it, so it names no internal or third-party type. It knows nothing of the daemon.

mod agent;
mod event;
mod session;
mod tool;

use std::fmt;

pub use agent::{Agent, Builder};
pub use event::{Event, Exit, Outcome};
pub use session::{Session, Turn};
pub use tool::Tool;

/// Something could not be done. Its text names the cause and the fix, and may be reworded in any release.
#[derive(Clone, Debug)]
pub struct Error(String);

impl Error {
    fn new(cause: impl fmt::Display) -> Self {
        Self(format!("{cause:#}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// The caller's thread may belong to a runtime of their own that allows no waiting for the database.
fn on_another_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Records that [`crate::init`] has been called.
pub static INITIALISED: std::sync::Once = std::sync::Once::new();
