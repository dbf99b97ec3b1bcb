//! The SKILL.md format, the library, its revisions, the ledger, the graph and retrieval.
//!
//! Internal to Habitus: nothing here is a stable API.
#![doc(hidden)]

mod files;
pub mod format;
pub mod graph;
pub mod install;
pub mod ledger;
mod library;
mod likeness;
mod retrieval;
mod terms;
mod word_enum;

pub use files::{File, Files};
pub use format::Document;
pub use graph::Graph;
pub use ledger::Ledger;
pub use library::{Author, Change, Library, Origin, Problem, Revision, RevisionId, Skill, SkillId, Source, State};
pub use likeness::{NEAR_COPY, likeness};
pub use retrieval::{CONFIDENT, Match, is_small_talk};
