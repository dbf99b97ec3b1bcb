//! A scratch home and working folder, the real binary, and a strict scripted model.
#![allow(dead_code, unused_imports)]

pub mod model;
mod world;

pub use model::{ModelServer, Recorded, Step};
pub use world::{Run, World, wait_until};
