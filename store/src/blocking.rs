//! The one way to wait for a lock or the disk without holding up other tasks.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs `work` on this thread. If that is one of the runtime's, its other tasks move to a fresh thread first.
///
/// Futures in the caller's own task still wait, so whatever must answer at once needs a task of its own.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}
