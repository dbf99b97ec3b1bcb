//! The outer loop: triggers, the review, the gate, the sweep and proposals.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::agent::Meter;
use crate::home::OpenHome;
use crate::link::Link;
use crate::tools::{Equipment, Kit};

/// Adds `skill_manage`, and the hooks that keep the ledger and queue reviews.
pub fn equip(_kit: &Kit, _equipment: &mut Equipment) -> Result<()> {
    Ok(())
}

/// Does the learning that is due, and tells `link` what came of it with `Event::Learned`.
/// With nothing due it makes no model call. What `cancel` cuts short stays queued.
pub async fn work_due(_home: &OpenHome, _meter: &Meter, _link: &Link, _cancel: &CancellationToken) -> Result<()> {
    Ok(())
}
