//! The general tools, and the hooks that go with them.

mod chat;
mod clarify;
mod delegate;
pub mod local;
pub mod memory;
pub mod reach;
pub mod roles;
pub mod send;
pub mod skills;
mod todo;

use std::sync::Arc;

use anyhow::Result;
use habitus_memory::journal::Session;

use crate::agent::{Hook, Meter, Toolbox};
use crate::home::OpenHome;
use crate::link::{Attendance, Link};
use crate::sandbox::Sandbox;

/// What a live session's tools are made from. They last as long as it does, and its subagents share them.
#[derive(Clone)]
pub struct Kit {
    pub home: OpenHome,
    /// Compaction changes a session's `id` and `key`, but never its `root`, person or working folder.
    pub session: Session,
    pub meter: Meter,
    pub sandbox: Arc<Sandbox>,
    pub link: Link,
    /// Whether the outer loop may learn from this session.
    pub learn: bool,
    /// Skills that a job attaches: their text goes with the message, and they count as used.
    pub attached_skills: Vec<String>,
}

impl Kit {
    /// For a session with no attached skills, from which nothing is learned.
    pub fn plain(home: &OpenHome, session: &Session, meter: &Meter, link: Link) -> Result<Self> {
        let sandbox = Arc::new(Sandbox::for_session(home, session)?);
        let (home, session, meter) = (home.clone(), session.clone(), meter.clone());
        Ok(Self { home, session, meter, sandbox, link, learn: false, attached_skills: Vec::new() })
    }
}

#[derive(Clone, Default)]
pub struct Equipment {
    pub tools: Toolbox,
    /// Their prompt sections and hints appear in this order.
    pub hooks: Vec<Arc<dyn Hook>>,
}

/// Adds the general tools. One that cannot work in this set-up is left out.
pub fn equip(kit: &Kit, equipment: &mut Equipment) -> Result<()> {
    local::equip(kit, equipment)?;
    reach::equip(kit, equipment)?;
    equipment.tools.add(todo::Todo);
    equipment.hooks.push(Arc::new(todo::Todo));
    if kit.link.attendance() == Attendance::Attended {
        equipment.tools.add(clarify::Clarify);
    }
    if kit.home.settings.delegation.depth > 0 {
        equipment.tools.add(delegate::Delegate::new(kit));
    }
    send::equip(kit, equipment);
    chat::equip(kit, equipment);
    skills::equip(kit, equipment)?;
    memory::equip(kit, equipment)
}
