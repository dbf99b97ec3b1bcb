//! How things stand: health, status, usage and metrics.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use habitus_memory::journal::{Grouping, SpendingFilter, Totals};
use jiff::ToSpan;
use serde_json::{Value, json};

use super::call::Call;
use super::failure::{Failure, Outcome};
use crate::daemon::status::{Status, gather};

const TABLES: [(&str, Grouping); 4] = [
    ("by_purpose", Grouping::Purpose),
    ("by_model", Grouping::Model),
    ("by_day", Grouping::Day),
    ("by_session", Grouping::Session),
];

/// Responses by route and status. Only the routes' own patterns are keys, so it cannot grow without end.
#[derive(Default)]
pub struct Tally(Mutex<BTreeMap<(&'static str, u16), u64>>);

impl Tally {
    pub fn count(&self, route: &'static str, status: StatusCode) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner).entry((route, status.as_u16())).or_default() += 1;
    }
}

pub fn health(call: &Call) -> Outcome {
    let answers = || call.home.db.read(|connection| Ok(connection.prepare_cached("SELECT 1 FROM jobs")?.exists([])?));
    match call.api.daemon.stopping.is_cancelled() {
        true => Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the daemon is stopping")),
        false if answers().is_err() => {
            Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the database cannot be read"))
        }
        false => Ok(json!({"status": "ok"})),
    }
}

fn standing(call: &Call) -> Outcome<Status> {
    Ok(gather(&call.api.daemon.host(), Some(call.api.daemon.vitals()))?)
}

pub fn status(call: &Call) -> Outcome {
    Ok(json!(standing(call)?))
}

pub fn usage(call: &Call) -> Outcome {
    let first_day = |days: u64| {
        let before = u16::try_from(days).ok().and_then(|days| days.checked_sub(1));
        let before = before.ok_or_else(|| Failure::bad(format!("`days` must be from 1 to {}", u16::MAX)))?;
        Outcome::<String>::Ok(call.home.config.now().date().saturating_sub(i32::from(before).days()).to_string())
    };
    let filter = SpendingFilter {
        since: call.field("days").as_u64().map(first_day).transpose()?.unwrap_or_default(),
        lineage: call.text("session").map(|id| call.session(id)).transpose()?.map(|session| session.lineage),
    };
    let mut report = json!(call.home.journal.total_spending(&filter)?);
    for (name, grouping) in TABLES {
        let rows = call.home.journal.spending(&filter, grouping)?;
        report[name] = Value::from_iter(rows.iter().map(|(name, totals)| (name, json!(totals))));
    }
    Ok(report)
}

pub async fn metrics(call: Call) -> Outcome<Response> {
    let page = call.blocking(measure).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.0).into_response())
}

fn measure(call: &Call) -> Outcome<Page> {
    let status = standing(call)?;
    let daemon = &call.api.daemon;
    let mut page = Page(String::new());
    let (open, busy) = daemon.hub.counts();
    page.gauge("start_time_seconds", "When the daemon started", daemon.vitals().since.as_millisecond() / 1000);
    page.gauge("sessions_open", "Sessions that the daemon has open", open);
    page.gauge("sessions_busy", "Sessions with a turn running or queued", busy);
    page.gauge("approvals_waiting", "Approvals and questions that wait", daemon.hub.pending().len());
    page.gauge("proposals_waiting", "Proposals that wait", status.proposals);
    page.gauge("jobs", "Jobs", status.jobs);
    page.gauge("failures", "Standing failures", status.failures.len());

    let models = call.home.journal.spending(&SpendingFilter::default(), Grouping::Model)?;
    let by_model = |value: fn(&Totals) -> f64| {
        let escaped = |name: &str| name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        models.iter().map(move |(name, totals)| (format!("model=\"{}\"", escaped(name)), value(totals)))
    };
    page.counter("model_calls", "Model calls", by_model(|totals| totals.calls.into()));
    page.counter("input_tokens", "Tokens sent, cached ones included", by_model(|totals| totals.usage.input as f64));
    page.counter("cached_tokens", "Tokens read from a cache", by_model(|totals| totals.usage.cached as f64));
    page.counter("output_tokens", "Tokens received", by_model(|totals| totals.usage.output as f64));
    page.counter("cost_usd", "Dollars spent, where the price is known", by_model(|totals| totals.known_usd));

    let tally = call.api.tally.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let responses =
        tally.iter().map(|((route, status), count)| (format!("route=\"{route}\",status=\"{status}\""), count));
    page.counter("http_requests", "HTTP requests since the daemon started", responses);
    Ok(page)
}

/// Prometheus's text format.
struct Page(String);

impl Page {
    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.0 += &format!("# HELP habitus_{name} {help}.\n# TYPE habitus_{name} gauge\nhabitus_{name} {value}\n");
    }

    fn counter(&mut self, name: &str, help: &str, samples: impl Iterator<Item = (String, impl Display)>) {
        self.0 += &format!("# HELP habitus_{name}_total {help}.\n# TYPE habitus_{name}_total counter\n");
        self.0.extend(samples.map(|(labels, value)| format!("habitus_{name}_total{{{labels}}} {value}\n")));
    }
}
