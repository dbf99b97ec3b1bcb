//! An open gateway, as all who send through it share it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use habitus_config::settings::is_gateway_name;
use habitus_gateways::transport::Transport;
use habitus_gateways::{Context, Fault, Gateway, Incoming, Outcome, Platform, Post, platform_of};
use habitus_net::Proxies;
use habitus_store::Db;
use rusqlite::{OptionalExtension, params};
use tokio::time::Instant;

use crate::home::OpenHome;

pub struct Line {
    pub name: String,
    pub platform: &'static Platform,
    pub adapter: Box<dyn Gateway>,
    pub values: Values,
    listening: AtomicBool,
    /// For each chat, the time before which nothing may be sent to it.
    quiet_until: Mutex<HashMap<String, Instant>>,
}

impl Line {
    /// Checks the settings, and connects to nothing.
    pub fn open(home: &OpenHome, name: &str, post: Arc<dyn Post>) -> Outcome<Self> {
        let gone = || Fault::Refused(format!("there is no gateway `{name}`; `habitus setup` connects one"));
        let settings = home.config.settings.gateways.get(name).ok_or_else(gone)?.clone();
        if !is_gateway_name(name) {
            return Err(Fault::Setup(format!(
                "`{name}` cannot name a gateway; rename it with lower-case letters, digits and hyphens, as in my-bot"
            )));
        }
        let platform = platform_of(name, &settings)?;
        let proxies =
            Proxies::new(&home.config, settings.proxy.as_deref()).map_err(|error| Fault::Setup(error.to_string()))?;
        let transport = Transport::new(move |url| proxies.for_url(url).cloned());
        let context = Context { name: name.to_owned(), settings, env: (*home.config.env).clone(), transport, post };
        Ok(Self {
            name: name.to_owned(),
            platform,
            adapter: (platform.open)(context)?,
            values: Values::of(home, name),
            listening: AtomicBool::new(false),
            quiet_until: Mutex::default(),
        })
    }

    /// For a process that only sends.
    pub fn for_sending(home: &OpenHome, name: &str) -> Outcome<Self> {
        Self::open(home, name, Arc::new(Values::of(home, name)))
    }

    pub fn set_listening(&self, listening: bool) {
        self.listening.store(listening, Ordering::Relaxed);
    }

    pub fn can_send(&self) -> bool {
        self.listening.load(Ordering::Relaxed) || !self.adapter.abilities().sends_while_listening
    }

    /// Makes one call to a chat, no sooner than the platform's pace and its requests for a pause allow.
    pub async fn paced<T>(&self, chat: &str, call: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        const LONGEST_WAIT: Duration = Duration::from_secs(10);
        loop {
            match self.wait_for(chat) {
                Duration::ZERO => break,
                wait if wait > LONGEST_WAIT => return Err(Fault::RateLimited(wait)),
                wait => tokio::time::sleep(wait).await,
            }
        }
        self.hold_off(chat, self.adapter.abilities().pace);
        let outcome = call.await;
        // The platform counts from when the call reached it.
        self.hold_off(
            chat,
            if let Err(Fault::RateLimited(wait)) = outcome { wait } else { self.adapter.abilities().pace },
        );
        outcome
    }

    pub fn wait_for(&self, chat: &str) -> Duration {
        self.quiet().get(chat).map_or(Duration::ZERO, |until| until.saturating_duration_since(Instant::now()))
    }

    fn hold_off(&self, chat: &str, wait: Duration) {
        let mut quiet = self.quiet();
        let now = Instant::now();
        quiet.retain(|_, until| *until > now);
        let until = quiet.entry(chat.to_owned()).or_insert(now);
        *until = (now + wait).max(*until);
    }

    fn quiet(&self) -> MutexGuard<'_, HashMap<String, Instant>> {
        self.quiet_until.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The daemon's open gateways. Cheap to clone.
#[derive(Clone, Default)]
pub struct Lines(Arc<Mutex<HashMap<String, Arc<Line>>>>);

impl Lines {
    /// The daemon's own, else one that is opened for the purpose.
    pub fn get(&self, home: &OpenHome, name: &str) -> Outcome<Arc<Line>> {
        let open = self.all().get(name).cloned();
        open.map_or_else(|| Line::for_sending(home, name).map(Arc::new), Ok)
    }

    pub fn insert(&self, line: Arc<Line>) {
        self.all().insert(line.name.clone(), line);
    }

    pub fn remove(&self, name: &str) {
        self.all().remove(name);
    }

    fn all(&self) -> MutexGuard<'_, HashMap<String, Arc<Line>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What one gateway keeps across restarts. As a `Post` it takes no message, which so stays with the platform.
#[derive(Clone)]
pub struct Values {
    db: Db,
    gateway: String,
}

impl Values {
    pub fn of(home: &OpenHome, gateway: &str) -> Self {
        Self { db: home.db.clone(), gateway: gateway.to_owned() }
    }

    fn set(&self, key: &str, value: &str) -> Result<()> {
        self.db.write(|transaction| {
            transaction
                .prepare_cached("DELETE FROM gateway_values WHERE gateway = ? AND key = ?")?
                .execute([&self.gateway, key])?;
            if !value.is_empty() {
                let mut insert = transaction.prepare_cached("INSERT INTO gateway_values VALUES (?, ?, ?)")?;
                insert.execute(params![self.gateway, key, value.as_bytes()])?;
            }
            Ok(())
        })
    }

    fn get(&self, key: &str) -> Result<Option<String>> {
        self.db.read(|connection| {
            let sql = "SELECT CAST(value AS TEXT) FROM gateway_values WHERE gateway = ? AND key = ?";
            Ok(connection.prepare_cached(sql)?.query_row([&self.gateway, key], |row| row.get(0)).optional()?)
        })
    }
}

#[async_trait]
impl Post for Values {
    async fn receive(&self, _: Incoming) -> Outcome<()> {
        Err(Fault::Passing("only the daemon takes messages".to_owned()))
    }

    fn alive(&self) {}

    fn warn(&self, _: &str, message: Option<&str>) {
        message.inspect(|message| tracing::warn!(gateway = self.gateway, "{message}"));
    }

    async fn keep(&self, key: &str, value: &str) -> Outcome<()> {
        self.set(key, value).map_err(local_fault)
    }

    async fn recall(&self, key: &str) -> Outcome<Option<String>> {
        self.get(key).map_err(local_fault)
    }
}

/// Trouble on this machine, such as a full disk.
pub fn local_fault(error: anyhow::Error) -> Fault {
    Fault::Passing(format!("{error:#}"))
}
