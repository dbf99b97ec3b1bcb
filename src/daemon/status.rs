//! How things stand, with or without a daemon.

use anyhow::Result;
use habitus_memory::journal::{SpendingFilter, Totals};
use serde::Serialize;

use super::wire::Vitals;
use crate::faults::{self, Fault};
use crate::habits::Habit;
use crate::jobs::{self, JobView};
use crate::runtime::Host;
use crate::tools::{memory, skills};
use crate::{chat, learning, outbox};

const JOBS_SHOWN: u32 = 5;

#[derive(Serialize)]
pub struct Status {
    /// `None` if none is running.
    pub daemon: Option<Vitals>,
    /// Empty until one is configured or detected.
    pub model: String,
    pub sessions: u32,
    pub jobs: u32,
    pub next_jobs: Vec<JobView>,
    pub gateways: Vec<chat::Health>,
    pub proposals: usize,
    /// Results of jobs that wait to be shown in a chat.
    pub unread: u32,
    pub today: Totals,
    pub failures: Vec<Fault>,
}

pub fn gather(host: &Host, daemon: Option<Vitals>) -> Result<Status> {
    let home = &host.home;
    let count = |sql: &str| home.db.read(|connection| Ok(connection.query_row(sql, [], |row| row.get::<_, u32>(0))?));
    let jobs = jobs::store::list(&home.db, None, JOBS_SHOWN)?.into_iter().map(|job| JobView::of(home, job));
    let next_jobs: Vec<_> = jobs.filter(|job| job.next.is_some()).collect();
    let mut failures =
        if daemon.is_some() { faults::standing(&home.db)? } else { without_daemon(host, !next_jobs.is_empty())? };
    failures.extend(jobs::faults(&home.db)?);
    failures.extend(outbox::faults(&home.db)?);
    let stuck = learning::backlog(&home.db)?.into_iter().filter_map(|task| Some((task.session, task.error?)));
    failures.extend(stuck.map(|(session, message)| Fault {
        subject: format!("learning from session {session}"),
        message,
        since: None,
    }));
    Ok(Status {
        gateways: chat::health(home, daemon.is_some())?,
        model: daemon.as_ref().map_or_else(|| host.meter.models.configured_name(), |daemon| daemon.model.clone()),
        daemon,
        sessions: count("SELECT count(*) FROM sessions WHERE kind = 'conversation' AND root IS NULL")?,
        jobs: count("SELECT count(*) FROM jobs")?,
        next_jobs,
        proposals: memory::facts(home).proposals()?.len()
            + count("SELECT count(*) FROM skill_proposals WHERE NOT rejected")? as usize
            + Habit::proposed(&home.db)?.len(),
        unread: outbox::unread_count(&home.db)?,
        today: home
            .journal
            .total_spending(&SpendingFilter { since: home.config.now().date().to_string(), lineage: None })?,
        failures,
    })
}

/// What the daemon would have noticed by watching.
fn without_daemon(host: &Host, has_jobs: bool) -> Result<Vec<Fault>> {
    let no_clock =
        has_jobs.then(|| "it is not running, so no job will; start it with `habitus daemon start`".to_owned());
    let unheard = (!host.home.config.settings.gateways.is_empty() && !has_jobs)
        .then(|| "it is not running, so no chat is answered; start it with `habitus daemon start`".to_owned());
    let unreadable = super::watch::take_in_memory(&host.home).err().map(|error| format!("{error:#}"));
    let found = [
        ("daemon", Vec::from_iter(no_clock.or(unheard))),
        ("skills", skills::problems(&host.home, None)?),
        ("memory", Vec::from_iter(unreadable)),
    ];
    let faults = found.into_iter().flat_map(|(subject, messages)| {
        messages.into_iter().map(move |message| Fault { subject: subject.to_owned(), message, since: None })
    });
    Ok(faults.collect())
}
