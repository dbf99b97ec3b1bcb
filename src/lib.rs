//! Habitus, a personal agent that proves what it learns.
//!
//! This crate is the `habitus` program. It has no public Rust API yet.

#![allow(dead_code)]

mod acp;
mod agent;
mod alarm;
mod batch;
mod cli;
mod daemon;
mod faults;
mod home;
mod http;
mod import;
mod learning;
mod link;
mod mcp_server;
mod model;
mod net;
mod outbox;
mod protocol;
mod sandbox;
mod schedule;
mod scripts;
mod tools;
mod workers;

#[doc(hidden)]
pub use cli::main;
