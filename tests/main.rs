//! Tests through the binary, built as one program so that they link once.

mod support;

mod chat;
mod embedded;
mod inner_loop;
mod learning;
mod memory;
mod providers;
mod reach;
mod sandbox;
mod skills;
