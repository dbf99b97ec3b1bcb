//! The in-process language model of Habitus (internal).
