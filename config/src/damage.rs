//! Reading files through a library that can panic when one is damaged, as tantivy does.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use anyhow::{Result, anyhow};

thread_local! {
    static IS_EXPECTED: Cell<bool> = const { Cell::new(false) };
}

/// Turns a panic into an error, and keeps its message off the screen.
pub fn unless_damaged<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    static QUIETEN: Once = Once::new();
    QUIETEN.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| match IS_EXPECTED.get() {
            true => tracing::debug!("{panic}"),
            false => usual(panic),
        }));
    });
    let outer = IS_EXPECTED.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    IS_EXPECTED.set(outer);
    outcome.unwrap_or_else(|_| Err(anyhow!("it is damaged")))
}
