//! Work that travels to other machines, and the NATS queue that carries it.
//!
//! Each piece of work has a ticket, and each ticket one place in a stream of tasks and one in a stream of results. The
//! first message in a place is the only one that the server accepts. So anyone may repeat any step after a crash, and
//! there is still one result.

mod claim;
mod connect;
pub mod job;
mod offer;
mod pack;
mod queue;
mod work;

pub use claim::{Claim, Inbox};
pub use connect::is_configured;
pub use offer::Receipt;
pub use pack::Pack;
pub use queue::Queue;
pub use work::{Assignment, Check, Limits, Outcome, PackedSkill, TaskResult};

/// Runs work that waits for the disk.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
