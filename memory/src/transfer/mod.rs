//! Sessions as JSON lines, in and out.

mod export;
mod import;
mod lines;

pub use export::export;
pub use import::{BadLine, Imported, Importer};
