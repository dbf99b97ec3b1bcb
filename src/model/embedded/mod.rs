//! The model that runs in this process.

mod absent;

pub use absent::{describe, open};
