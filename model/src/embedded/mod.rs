//! The model that runs in this process: the engine of `habitus-embedded` behind the [`Model`](crate::Model) trait.

#[cfg(not(feature = "embedded"))]
mod absent;
#[cfg(feature = "embedded")]
mod adapter;
#[cfg(feature = "embedded")]
mod coach;
#[cfg(feature = "embedded")]
mod loading;
#[cfg(feature = "embedded")]
mod observer;

#[cfg(not(feature = "embedded"))]
pub use absent::{describe, open};
#[cfg(feature = "embedded")]
pub use {adapter::open, loading::describe};
