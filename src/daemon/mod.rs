//! Assembles agents and hosts live sessions. Every way in talks to a [`SessionHandle`].

mod driver;
mod live;
mod short_profile;
mod slash;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use habitus_config::atomic::Lock;
use habitus_memory::OWNER;
use habitus_memory::journal::{Kind, NewSession, Session};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::agent::Meter;
use crate::home::OpenHome;
use crate::link::{Attendance, Link};
use crate::model::Models;
use crate::protocol::{Command, Event, SlashCommand};

/// What all the sessions of a process share.
#[derive(Clone)]
pub struct Host {
    pub home: OpenHome,
    pub meter: Meter,
}

#[derive(Clone, Debug)]
pub enum Which {
    New,
    /// The person's most recent conversation, or a new one if there is none.
    Latest,
    Id(String),
}

#[derive(Clone, Debug)]
pub struct SessionOptions {
    pub which: Which,
    /// The way in, such as `chat` or `run`.
    pub source: String,
    /// For a new session. An old one stays in its own folder.
    pub workdir: PathBuf,
    pub model: Option<String>,
    pub attendance: Attendance,
    pub learn: bool,
    /// Who is speaking. By default the owner, or whoever an old session belongs to.
    pub person: Option<String>,
    /// Whether others can read a new session.
    pub shared: bool,
}

pub struct SessionHandle {
    pub commands: mpsc::UnboundedSender<Command>,
    /// Starts with `Idle`. Once `commands` is dropped the session finishes its work and the learning that is due,
    /// and then this closes.
    pub events: mpsc::UnboundedReceiver<Event>,
    /// The slash commands, for completion.
    pub slash_commands: Arc<dyn Fn() -> Vec<SlashCommand> + Send + Sync>,
    /// Ends when the session has closed. Aborting it cuts the learning short, which then stays queued.
    pub task: JoinHandle<()>,
}

impl Host {
    /// With `offline`, every remote model is refused.
    pub fn new(home: OpenHome, offline: bool) -> Self {
        let models = Arc::new(Models::new(home.clone(), offline));
        Self { meter: Meter::new(home.clone(), models), home }
    }

    pub fn open_session(&self, options: SessionOptions) -> Result<SessionHandle> {
        let (link, events) = Link::new(options.attendance);
        let live = live::LiveSession::open(self.clone(), options, link)?;
        let hooks = live.equipment.hooks.clone();
        let (commands, inbox) = mpsc::unbounded_channel();
        let task = tokio::spawn(driver::drive(live, inbox));
        Ok(SessionHandle { commands, events, slash_commands: Arc::new(move || slash::all(&hooks)), task })
    }

    /// Held while a turn runs, so `None` means that another process is at work in the session.
    pub fn try_lock(&self, session: &Session) -> Result<Option<Lock>> {
        Lock::try_acquire(&self.home.paths.locks().join(format!("session-{}", session.root)))
    }

    /// The session that `options` asks for, where its line has got to.
    fn find_or_create(&self, options: &SessionOptions) -> Result<Session> {
        let journal = &self.home.journal;
        let person = options.person.as_deref().unwrap_or(OWNER);
        let found = match &options.which {
            Which::New => None,
            Which::Id(id) => Some(journal.find_session(id)?),
            Which::Latest => {
                let recent = journal.recent_sessions(Some(person), false, 100)?;
                recent
                    .into_iter()
                    .find(|session| session.kind == Kind::Conversation && session.shared == options.shared)
            }
        };
        let Some(found) = found else {
            let workdir = options
                .workdir
                .canonicalize()
                .with_context(|| format!("cannot work in {}", options.workdir.display()))?;
            return journal.create_session(&NewSession {
                model: options.model.clone(),
                person: person.to_owned(),
                shared: options.shared,
                ..NewSession::conversation(&options.source, workdir)
            });
        };
        ensure!(options.person.is_none() || found.person == person, "session {} is not {person}'s", found.id);
        let session = journal.newest_in_line(found.root)?;
        // An imported session has no folder, and an old one's may be gone.
        if !session.workdir.is_dir() {
            journal.set_workdir(&session, &options.workdir)?;
        }
        journal.session_by_key(session.key)
    }
}
