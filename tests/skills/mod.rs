//! Tests: skills.
