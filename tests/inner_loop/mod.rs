//! Tests: inner_loop.
