//! Opens and closes gateways as the settings say, and passes each message to whoever deals with it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use habitus_config::Config;
use habitus_gateways::{Address, Incoming};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use super::admission::{self, Admission};
use super::asking::Asked;
use super::chat::Chat;
use super::connection::{self, Connection};
use super::conversation::{Conversation, Mail};
use super::inbox::{self, Letter};
use super::{commands, fault_subject, proposals};
use crate::daemon::Daemon;
use crate::faults;
use crate::home::OpenHome;
use crate::outbox::{self, Line, Lines, Target};

pub struct Switchboard {
    pub lines: Lines,
    pub(super) daemon: Daemon,
    pub(super) asked: Asked,
    conversations: Mutex<HashMap<Chat, mpsc::UnboundedSender<Mail>>>,
}

/// The gateways that are open, and all that each was opened with.
#[derive(Default)]
struct Running {
    gateways: HashMap<String, (Value, Option<JoinHandle<()>>)>,
    /// Those whose work from the last daemon has been taken up.
    recovered: HashSet<String>,
}

impl Switchboard {
    pub fn new(daemon: Daemon) -> Arc<Self> {
        Arc::new(Self { lines: Lines::default(), daemon, asked: Asked::default(), conversations: Mutex::default() })
    }

    pub(super) fn home(&self) -> OpenHome {
        self.daemon.host().home
    }

    /// The gateways are open by the time it returns, and follow the settings for as long as the future is polled.
    pub fn start(self: Arc<Self>, mut homes: watch::Receiver<OpenHome>) -> impl Future<Output = ()> {
        let mut running = Running::default();
        let mut home = homes.borrow_and_update().clone();
        self.open_missing(&mut running, &home);
        async move {
            while homes.changed().await.is_ok() {
                let new = homes.borrow_and_update().clone();
                if !Arc::ptr_eq(&new.config.settings, &home.config.settings) {
                    home = new;
                    self.close_changed(&mut running, &home).await;
                    self.open_missing(&mut running, &home);
                }
            }
        }
    }

    async fn close_changed(&self, running: &mut Running, home: &OpenHome) {
        let changed: Vec<_> =
            running.gateways.extract_if(|name, (old, _)| *old != inputs_of(&home.config, name)).collect();
        for (name, (_, task)) in changed {
            self.lines.remove(&name);
            // It must have let go of its port or its poll before the new one asks for them.
            if let Some(task) = task {
                task.abort();
                let _ = task.await;
            }
            faults::track(home, &fault_subject(&name), connection::forget(&home.db, &name));
        }
    }

    fn open_missing(self: &Arc<Self>, running: &mut Running, home: &OpenHome) {
        for name in home.config.settings.gateways.keys() {
            if running.gateways.contains_key(name) {
                continue;
            }
            let opened = Connection::open(self, home, name).map_err(anyhow::Error::from);
            let task = faults::track(home, &fault_subject(name), opened).map(|connection| {
                self.lines.insert(connection.line.clone());
                if running.recovered.insert(name.clone()) {
                    let subject = format!("{}, old messages", fault_subject(name));
                    faults::track(home, &subject, self.recover(home, &connection.line));
                }
                tokio::spawn(connection.keep_up())
            });
            running.gateways.insert(name.clone(), (inputs_of(&home.config, name), task));
        }
    }

    fn recover(self: &Arc<Self>, home: &OpenHome, line: &Line) -> Result<()> {
        Chat::left_working(&home.db, &line.name)?.iter().for_each(|chat| self.pass(chat, Mail::Recover));
        for id in inbox::unhandled(&home.db, &line.name)? {
            let Some(incoming) = inbox::load(&home.db, id)? else { continue };
            // The sender may have been shut out since.
            match admission::person(home, line, &incoming)? {
                Some(person) => self.dispatch(home, &line.name, Letter { id, incoming, person }),
                None => inbox::discard(&home.db, id)?,
            }
        }
        Ok(())
    }

    /// Blocks on the disk. Once it returns, the message may be acknowledged.
    pub(super) fn receive(self: &Arc<Self>, line: &Line, incoming: Incoming) -> Result<()> {
        let home = self.home();
        match admission::judge(&home, line, &incoming)? {
            Admission::Ignored => {}
            Admission::Told(text) => self.tell(&line.name, &incoming.at, Some(incoming.id.clone()), &text)?,
            Admission::Admitted(person) => {
                if let Some(id) = inbox::store(&home, &line.name, &incoming)? {
                    self.dispatch(&home, &line.name, Letter { id, incoming, person });
                }
            }
        }
        Ok(())
    }

    fn dispatch(self: &Arc<Self>, home: &OpenHome, gateway: &str, letter: Letter) {
        let chat = Chat::of(gateway, &letter);
        let outcome = match commands::at_once(self, home, &chat, &letter) {
            Ok(false) => return self.pass(&chat, Mail::Letter(Box::new(letter))),
            Ok(true) => Ok(()),
            Err(error) => self.complain(&chat, letter.reply_id(), &error),
        };
        if let Err(error) = outcome.and(inbox::discard(&home.db, letter.id)) {
            tracing::warn!(gateway, "cannot handle a message: {error:#}");
        }
    }

    fn pass(self: &Arc<Self>, chat: &Chat, mail: Mail) {
        let mut conversations = self.conversations();
        if conversations.get(chat).is_none_or(|mailbox| mailbox.is_closed()) {
            let (mailbox, mail) = mpsc::unbounded_channel();
            tokio::spawn(Conversation::new(self.clone(), chat.clone()).run(mail));
            conversations.insert(chat.clone(), mailbox);
        }
        let _ = conversations[chat].send(mail);
    }

    /// Lets an idle conversation end, unless something has just come for it.
    pub(super) fn close(&self, chat: &Chat, mail: &mpsc::UnboundedReceiver<Mail>) -> bool {
        let mut conversations = self.conversations();
        mail.is_empty() && conversations.remove(chat).is_some()
    }

    /// The owner's private chat, on the platform that they used last.
    pub(super) async fn owners_chat(&self) -> Result<Option<(String, Address)>> {
        let home = self.home();
        let used = outbox::owners_chats(&home.db)?.into_iter().map(|chat| chat.gateway);
        for name in used.chain(home.config.settings.gateways.keys().cloned()) {
            let Ok(line) = self.lines.get(&home, &name) else { continue };
            if let Ok(Some(at)) = line.owners_chat(&home).await {
                return Ok(Some((name, at)));
            }
        }
        Ok(None)
    }

    /// Shows the owner each proposal that they have not seen in a chat yet.
    pub fn show_proposals(self: &Arc<Self>) {
        if !self.home().config.settings.gateways.is_empty() {
            let board = self.clone();
            tokio::spawn(async move {
                proposals::show_new(&board)
                    .await
                    .inspect_err(|error| tracing::warn!("cannot show proposals: {error:#}"))
            });
        }
    }

    /// Only to a chat that the owner is in just now, since it is not worth a notification later.
    pub fn tell_learned(&self, text: &str) {
        let open: Vec<Chat> = self.conversations().keys().filter(|chat| chat.is_owners()).cloned().collect();
        if open.is_empty() {
            return;
        }
        let latest = outbox::owners_chats(&self.home().db).unwrap_or_default().into_iter().next();
        let latest = latest.map(|chat| Target::chat(&chat.gateway, &chat.at));
        if let Some(chat) = open.iter().find(|chat| Some(chat.target()) == latest)
            && let Err(error) = self.tell(&chat.gateway, &chat.at, None, &format!("✦ {text}"))
        {
            tracing::warn!("cannot say what was learned: {error:#}");
        }
    }

    fn conversations(&self) -> MutexGuard<'_, HashMap<Chat, mpsc::UnboundedSender<Mail>>> {
        self.conversations.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// All that a gateway's connection depends on. Of `.env`, that is the variables that it or a proxy could read.
fn inputs_of(config: &Config, name: &str) -> Value {
    let settings = &config.settings;
    let Some(gateway) = settings.gateways.get(name) else { return Value::Null };
    let entry = json!(gateway);
    let named: Vec<_> = entry.as_object().into_iter().flatten().filter_map(|(_, value)| value.as_str()).collect();
    let fields = habitus_gateways::platform_of(name, gateway).map_or(&[][..], |platform| platform.fields);
    let matters = |variable: &str| {
        let mut read = named.iter().copied().chain(fields.iter().filter_map(|field| field.variable));
        // A bridge's program may read any of them.
        !gateway.command.is_empty()
            || variable.to_uppercase().ends_with("_PROXY")
            || read.any(|it| it.eq_ignore_ascii_case(variable))
    };
    let variables: Vec<_> = config.env.in_file().filter(|(variable, _)| matters(variable)).collect();
    json!([entry, settings.proxy, settings.no_proxy, variables])
}
