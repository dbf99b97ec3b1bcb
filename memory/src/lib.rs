//! The journal, memory files and search index of Habitus (internal).
