//! Habitus, a personal agent that proves what it learns.
//!
//! This crate is the `habitus` program. It has no public Rust API yet.
#![allow(dead_code, unused_imports)]

mod agent;
mod cli;
mod daemon;
mod home;
mod learning;
mod link;
mod model;
mod net;
mod protocol;
mod sandbox;
mod tools;

#[doc(hidden)]
pub use cli::main;
