//! One suite that every adapter passes, and each platform's own traps.

mod chatapps;
mod openchat;
pub mod stage;
mod suite;
