//! Habitus.
