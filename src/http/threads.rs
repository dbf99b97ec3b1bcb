//! Where handlers run, so that they may call functions that wait for the disk or a lock.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use habitus_store::blocking;
use tokio::sync::Semaphore;

/// Of each kind. Without a bound, a burst of requests would get a thread for each.
const MOST_AT_ONCE: usize = 8;

/// Whether a request may have to wait for the database's write lock.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    Reads,
    Writes,
}

/// Reading requests have threads of their own, so they never queue behind writes that wait for the lock.
pub struct Threads {
    reading: Semaphore,
    writing: Semaphore,
}

impl Default for Threads {
    fn default() -> Self {
        Self { reading: Semaphore::new(MOST_AT_ONCE), writing: Semaphore::new(MOST_AT_ONCE) }
    }
}

impl Threads {
    /// Runs `handler` off the async threads until it first has to wait at an `await`, which most never do.
    /// From there it is an ordinary task, so one that waits for a whole turn holds no thread.
    pub async fn run<T>(&self, work: Work, handler: impl Future<Output = T>) -> T {
        let free_threads = match work {
            Work::Reads => &self.reading,
            Work::Writes => &self.writing,
        };
        let mut handler = pin!(handler);
        let permit = free_threads.acquire().await;
        let first_poll = poll_fn(|context| Poll::Ready(blocking(|| handler.as_mut().poll(context)))).await;
        drop(permit);
        match first_poll {
            Poll::Ready(output) => output,
            Poll::Pending => handler.await,
        }
    }
}
