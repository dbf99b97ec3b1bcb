//! All the SQL about batches: their runs, the results and trajectories of those, and what they have spent.

pub mod batches;
mod results;
pub mod runs;
