//! All the SQL of the outer loop, with one file for each table.

pub mod proposals;
pub mod queue;
