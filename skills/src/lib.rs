//! The skill library, ledger and retrieval of Habitus (internal).
