//! Trying a gateway from the command line, for `setup` and `doctor`.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use habitus_gateways::{Fault, Incoming, Outcome, Post, Text};
use habitus_memory::OWNER;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::admission::{self, Admission};
use super::{health, inbox};
use crate::home::OpenHome;
use crate::outbox::{self, Line, Outgoing, Target, Values, local_fault};

const PATIENCE: Duration = Duration::from_secs(60);
/// Time for the daemon to notice that the settings have changed.
const RELOADING: Duration = Duration::from_millis(600);
const GREETING: &str = "Habitus is connected. This is a test message from `habitus setup`.";

/// The bot's name, once the platform has accepted the settings.
pub async fn identify(home: &OpenHome, name: &str) -> Result<String> {
    let line = Line::for_sending(home, name)?;
    Ok(timeout(PATIENCE, line.adapter.identify()).await.context("the platform did not answer")??)
}

/// Sends a message to the gateway's home chat.
pub async fn send_test(home: &OpenHome, name: &str) -> Result<()> {
    let sent =
        async { if home.daemon_is_up() { through_daemon(home, name).await } else { directly(home, name).await } };
    timeout(PATIENCE, sent).await.context("the platform did not answer")?
}

async fn through_daemon(home: &OpenHome, name: &str) -> Result<()> {
    loop {
        sleep(RELOADING).await;
        let health = health(home, true)?.into_iter().find(|health| health.name == name).context("it is not saved")?;
        match health.error {
            Some(error) => bail!(error),
            None if health.since.is_some() => break,
            None => {}
        }
    }
    let target = Target::Chat { gateway: name.to_owned(), place: None };
    let message = Outgoing { person: OWNER, sender: "", run: None, ok: true, text: GREETING, files: &[] };
    let id = home.db.write(|transaction| outbox::enqueue(transaction, &target, &message))?;
    let Some(why) = outbox::see_off(home, id).await? else { return Ok(()) };
    home.db.write(|transaction| Ok(transaction.execute("DELETE FROM outbox WHERE id = ?", [id])?))?;
    bail!(why)
}

async fn directly(home: &OpenHome, name: &str) -> Result<()> {
    let (line, connected) = Default::default();
    let post = Arc::new(Holding { home: home.clone(), values: Values::of(home, name), line, connected });
    let line = Arc::new(Line::open(home, name, post.clone())?);
    let _ = post.line.set(Arc::downgrade(&line));
    let send = async {
        if !line.can_send() {
            post.connected.notified().await;
        }
        let text = Text { markdown: GREETING.to_owned(), key: uuid::Uuid::new_v4().to_string(), ..Text::default() };
        line.adapter.send(&line.resolve(home, None).await?, &text).await
    };
    tokio::select! {
        sent = send => Ok(sent.map(drop)?),
        ended = line.adapter.listen(), if !line.can_send() => {
            ended?;
            bail!("the platform closed the connection")
        }
    }
}

/// Keeps what arrives during the test for the daemon.
struct Holding {
    home: OpenHome,
    values: Values,
    line: OnceLock<Weak<Line>>,
    connected: Notify,
}

#[async_trait]
impl Post for Holding {
    async fn receive(&self, incoming: Incoming) -> Outcome<()> {
        let line = self.line.get().and_then(Weak::upgrade).ok_or_else(|| Fault::Passing("it is closed".to_owned()))?;
        match admission::judge(&self.home, &line, &incoming).map_err(local_fault)? {
            Admission::Admitted(_) => inbox::store(&self.home, &line.name, &incoming).map(drop).map_err(local_fault),
            Admission::Told(_) | Admission::Ignored => Ok(()),
        }
    }

    fn alive(&self) {
        self.connected.notify_one();
    }

    fn warn(&self, subject: &str, message: Option<&str>) {
        self.values.warn(subject, message);
    }

    async fn keep(&self, key: &str, value: &str) -> Outcome<()> {
        self.values.keep(key, value).await
    }

    async fn recall(&self, key: &str) -> Outcome<Option<String>> {
        self.values.recall(key).await
    }
}
