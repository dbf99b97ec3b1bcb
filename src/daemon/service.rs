//! The daemon itself: its parts, how it starts and how it stops.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use habitus_config::atomic::Lock;
use habitus_config::clock;
use habitus_memory::OWNER;
use habitus_memory::journal::LineageId;
use jiff::{SignedDuration, Timestamp};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::socket;
use super::wire::{self, Response, Vitals};
use crate::chat::{self, Switchboard};
use crate::home::OpenHome;
use crate::jobs::runs::{self, Run};
use crate::link::{Attendance, Link};
use crate::protocol::{Event, SessionOptions};
use crate::runtime::hub::Hub;
use crate::runtime::{Attachment, Host, Joining, hosted};
use crate::{alarm, faults, habits, jobs, learning, outbox};

/// How often an idle daemon sees whether the weekly sweep, or a review that was put off, is due.
const LEARNING_ROUND: SignedDuration = SignedDuration::from_hours(6);

/// Time for the last events to reach their listeners before the daemon exits.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// Cheap to clone.
#[derive(Clone)]
pub struct Daemon {
    pub hub: Arc<Hub>,
    /// Fires when the daemon begins to stop.
    pub stopping: CancellationToken,
    shared: Arc<Shared>,
}

struct Shared {
    host: Mutex<Host>,
    /// Changes with the settings, and whenever the jobs or the outbox may have.
    homes: watch::Sender<OpenHome>,
    learner: Arc<Notify>,
    since: Timestamp,
    http: OnceLock<String>,
    ending: Mutex<Ending>,
}

/// What is left to do once all tasks have been dropped.
#[derive(Default)]
pub struct Ending {
    /// Those who asked for the stop, and learn of its end from their connection closing.
    callers: Vec<UnixStream>,
    /// Whoever wants the home to themselves for a moment.
    suspender: Option<UnixStream>,
    lock: Option<Lock>,
}

impl Ending {
    /// Returns only if the daemon is to exit; after a suspension it becomes a new daemon.
    pub fn finish(self) -> Result<()> {
        let Some(mut suspender) = self.suspender else {
            drop(self.lock);
            drop(self.callers);
            return Ok(());
        };
        suspender.set_nonblocking(false)?;
        // The caller hangs up when it is done, or dies.
        let _ = suspender.write_all(&wire::line(&Response::Done)?).and_then(|()| suspender.read(&mut [0]));
        drop(self.lock);
        let mut again = std::process::Command::new(std::env::current_exe()?);
        Err(std::os::unix::process::CommandExt::exec(again.args(std::env::args_os().skip(1))))
            .context("cannot start again")
    }
}

impl Daemon {
    /// Becomes the home's one daemon, and picks up the sessions that the last one left unfinished.
    pub fn open(mut host: Host) -> Result<Self> {
        let lock = Lock::try_acquire(&host.home.config.paths.locks().join("daemon"))?;
        let lock = lock.context("a daemon is already running for this home; see `habitus status`")?;
        raise_open_file_limit();
        let learner = Arc::new(Notify::new());
        host.learner = Some(learner.clone());
        let homes = watch::Sender::new(host.home.clone());
        let ending = Mutex::new(Ending { lock: Some(lock), ..Ending::default() });
        let shared =
            Shared { host: Mutex::new(host), homes, learner, since: clock::now(), http: OnceLock::new(), ending };
        let daemon = Self { hub: Arc::default(), stopping: CancellationToken::new(), shared: Arc::new(shared) };
        let home = daemon.host().home;
        faults::clear_all(&home.db)?;
        let in_chats = chat::reset(&home.db)?;
        // A chat takes up its own session, since it must hear the answer.
        for lineage in hosted::left_open(&home.db)?.into_iter().filter(|lineage| !in_chats.contains(lineage)) {
            let id = home.journal.first_in_lineage(lineage)?.id;
            faults::track(&home, &format!("session {id}"), daemon.pick_up(&home, lineage));
        }
        Ok(daemon)
    }

    fn pick_up(&self, home: &OpenHome, lineage: LineageId) -> Result<()> {
        let (options, work) = hosted::unfinished(home, lineage)?;
        if work.is_empty() {
            return hosted::release(&home.db, lineage);
        }
        let attachment = self.attach(options, Joining::Never)?;
        work.into_iter().for_each(|command| attachment.subscription.send(command));
        Ok(())
    }

    /// With the newest good settings.
    pub fn host(&self) -> Host {
        self.shared.host.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn replace_home(&self, home: OpenHome) {
        let mut host = self.shared.host.lock().unwrap_or_else(PoisonError::into_inner);
        *host = host.succeed(home.clone());
        self.shared.homes.send_replace(home);
    }

    /// Opens a session, or takes a subscription in one that is open. Its work goes on when the attachment is dropped.
    pub fn attach(&self, options: SessionOptions, joining: Joining) -> Result<Attachment> {
        ensure!(!self.stopping.is_cancelled(), "the daemon is stopping; try again in a moment");
        self.hub.attach(&self.host(), options, joining)
    }

    /// Has the clock and the outbox look at the database again.
    pub fn look_again(&self) {
        self.shared.homes.send_modify(|_| ());
    }

    /// Waits for a job's run to end.
    pub async fn await_run(&self, id: jobs::RunId) -> Result<Run> {
        let mut homes = self.shared.homes.subscribe();
        loop {
            let home = homes.borrow_and_update().clone();
            let run = runs::by_id(&home.db, id)?.context("the job was removed")?;
            if run.ended.is_some() {
                return Ok(run);
            }
            homes.changed().await?;
        }
    }

    pub fn vitals(&self) -> Vitals {
        let (open_sessions, busy_sessions) = self.hub.counts();
        Vitals {
            pid: std::process::id(),
            version: wire::VERSION.to_owned(),
            since: self.shared.since,
            http: self.shared.http.get().cloned(),
            model: self.host().meter.models.configured_name(),
            open_sessions,
            busy_sessions,
        }
    }

    pub fn serves_http_at(&self, address: std::net::SocketAddr) {
        let _ = self.shared.http.set(format!("http://{address}"));
    }

    pub fn stop(&self, caller: Option<UnixStream>, suspend: bool) {
        let mut ending = self.shared.ending.lock().unwrap_or_else(PoisonError::into_inner);
        if suspend {
            ending.suspender = caller
        } else {
            ending.callers.extend(caller)
        }
        self.stopping.cancel();
    }

    /// Works until it is told to stop, then gives running work its time to finish.
    pub async fn serve(&self) -> Result<Ending> {
        let host = self.host();
        let homes = &self.shared.homes;
        let mut parts = JoinSet::new();
        parts.spawn(super::watch::start(self.clone()));
        parts.spawn(socket::serve(socket::bind(&host.home.config.paths)?, self.clone()));
        let switchboard = Switchboard::new(self.clone());
        parts.spawn(switchboard.clone().start(homes.subscribe()));
        parts.spawn(outbox::run(homes.subscribe(), switchboard.lines.clone()));
        parts.spawn(self.clone().show_local_mail());
        parts.spawn(self.clone().learn(switchboard));
        let mut jobs = tokio::spawn(jobs::clock::run(homes.subscribe(), Arc::new(host.clone()), self.stopping.clone()));
        tracing::info!(pid = std::process::id(), version = wire::VERSION, "daemon started");

        // Each part runs for good. Without one the daemon would fail silently, so it exits and is restarted.
        let broke = tokio::select! {
            biased;
            () = self.stopping.cancelled() => false,
            _ = parts.join_next() => true,
            _ = &mut jobs => true,
        };
        ensure!(!broke, "a part of the daemon crashed, which is a bug; see `habitus logs`");
        let grace = Duration::from_secs(self.host().home.config.settings.daemon.stop_grace.into());
        let finished = tokio::time::timeout(grace, async { tokio::join!(self.hub.quiet(), &mut jobs) }).await.is_ok();
        tokio::time::sleep(LAST_WORDS).await;
        let _ = std::fs::remove_file(host.home.config.paths.socket());
        tracing::info!(finished, "daemon stopped");
        Ok(std::mem::take(&mut *self.shared.ending.lock().unwrap_or_else(PoisonError::into_inner)))
    }

    async fn show_local_mail(self) {
        let mut homes = self.shared.homes.subscribe();
        while homes.changed().await.is_ok() {
            let home = homes.borrow_and_update().clone();
            let mail = || outbox::take_local(&home, OWNER).unwrap_or_default();
            self.hub.tell_owner(|| mail().into_iter().map(|text| Event::Notice { text }).collect());
        }
    }

    /// The one outer loop, for all sessions and jobs.
    async fn learn(self, switchboard: Arc<Switchboard>) {
        let (link, mut events) = Link::new(Attendance::Unattended);
        let work = async {
            loop {
                let host = self.host();
                let round = learning::work_due(&host.home, &host.meter, &habits::Formation, &link, &self.stopping);
                let outcome = futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(round)).await;
                faults::track(
                    &host.home,
                    "learning",
                    outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("it crashed, which is a bug"))),
                );
                switchboard.show_proposals();
                tokio::select! {
                    () = self.shared.learner.notified() => {}
                    () = alarm::until(clock::now().checked_add(LEARNING_ROUND).ok()) => {}
                }
            }
        };
        let tell = async {
            while let Some(event) = events.recv().await {
                if let Event::Learned { text } = &event {
                    switchboard.tell_learned(text);
                    self.hub.tell_owner(|| vec![event]);
                }
            }
        };
        tokio::join!(work, tell);
    }
}

/// Each busy session holds a lock file and a connection, and the usual limit of 1,024 is soon reached.
pub fn raise_open_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid `rlimit` for both calls.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur =
                limit.rlim_cur.max(limit.rlim_max.min(if cfg!(target_os = "macos") { 10_240 } else { 32_768 }));
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}
