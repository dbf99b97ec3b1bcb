//! The search index, derived from the journal.
