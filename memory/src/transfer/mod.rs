//! Sessions as JSON lines, in and out. It knows no other agent's format, and reaches the tables only through `journal`.

mod export;
mod import;
mod import_line;
pub mod lines;
pub mod trajectory;

pub use export::export;
pub use import::{Imported, Importer, lock_imports};
pub use import_line::LONGEST_NAME;
pub use lines::BadLine;
