//! Habitus, a personal agent that proves what it learns.
//!
//! This crate is the `habitus` program. It has no public Rust API yet.

mod agent;
mod alarm;
mod cli;
mod daemon;
mod faults;
mod home;
mod http;
mod learning;
mod link;
mod model;
mod net;
mod outbox;
mod protocol;
mod sandbox;
mod schedule;
mod scripts;
mod tools;

#[doc(hidden)]
pub use cli::main;
