//! Batches, paired trials, trajectories and the worker process. They drive the one loop, as every front end does.

mod allowance;
mod bench;
mod check;
pub mod export;
mod folder;
mod plan;
mod report;
mod runner;
mod store;
mod task;
mod turn;
pub mod worker;

pub use allowance::Total;
pub use bench::Workshop;
pub use plan::{Plan, Planned};
pub use report::{Report, report};
pub use runner::{Halt, Progress, Runner, Site};
pub use store::{Batch, Counts};
