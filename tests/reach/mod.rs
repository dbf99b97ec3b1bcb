//! Tests: reach.
