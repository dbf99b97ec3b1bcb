//! Tests through the binary, built as one program so that they link once.

mod support;

mod architecture;
mod chat;
mod daemon;
mod embedded;
mod habits;
mod http;
mod inner_loop;
mod jobs;
mod learning;
mod memory;
mod providers;
mod reach;
mod sandbox;
mod skills;
