//! The SKILL.md format, the library, its revisions, the ledger, the graph and retrieval.
//!
//! Internal to Habitus: nothing here is a stable API.
#![doc(hidden)]
