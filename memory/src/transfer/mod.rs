//! Sessions as JSON lines, in and out.

mod export;
mod import;
pub mod lines;
pub mod trajectory;

pub use export::export;
pub use import::{BadLine, Imported, Importer};
