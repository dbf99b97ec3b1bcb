//! Figures for Prometheus.

use std::fmt::Display;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use habitus_memory::journal::{Grouping, SpendingFilter, Totals};

use super::reports::current_status;
use crate::http::failure::Result;
use crate::http::respond::PlainText;
use crate::http::state::Api;

pub async fn show(State(api): State<Api>) -> Result<PlainText> {
    let status = current_status(&api.daemon)?;
    let vitals = api.daemon.vitals();
    let mut page = Exposition(String::new());
    page.gauge("start_time_seconds", "When the daemon started", vitals.since.as_millisecond() / 1000);
    page.gauge("sessions_open", "Sessions that the daemon has open", vitals.open_sessions);
    page.gauge("sessions_busy", "Sessions with a turn running or queued", vitals.busy_sessions);
    page.gauge("approvals_waiting", "Approvals and questions that wait", api.daemon.hub.pending().len());
    page.gauge("proposals_waiting", "Proposals that wait", status.proposals);
    page.gauge("jobs", "Jobs", status.jobs);
    page.gauge("failures", "Standing failures", status.failures.len());

    let models = api.home().journal.spending(&SpendingFilter::default(), Grouping::Model)?;
    let by_model = |value: fn(&Totals) -> f64| {
        models.iter().map(move |(name, totals)| (format!("model=\"{}\"", escape_label(name)), value(totals)))
    };
    page.counter("model_calls", "Model calls", by_model(|totals| totals.calls.into()));
    page.counter("input_tokens", "Tokens sent, cached ones included", by_model(|totals| totals.usage.input as f64));
    page.counter("cached_tokens", "Tokens read from a cache", by_model(|totals| totals.usage.cached as f64));
    page.counter("output_tokens", "Tokens received", by_model(|totals| totals.usage.output as f64));
    page.counter("cost_usd", "Dollars spent, where the price is known", by_model(|totals| totals.known_usd));

    let counts = api.responses.so_far().into_iter();
    let by_route = counts.map(|((route, status), count)| (format!("route=\"{route}\",status=\"{status}\""), count));
    page.counter("http_requests", "HTTP requests since the daemon started", by_route);
    Ok(PlainText(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.0).into_response()))
}

fn escape_label(value: &str) -> String {
    value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}

/// Prometheus's text format.
struct Exposition(String);

impl Exposition {
    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.0 += &format!("# HELP habitus_{name} {help}.\n# TYPE habitus_{name} gauge\nhabitus_{name} {value}\n");
    }

    fn counter(&mut self, name: &str, help: &str, samples: impl Iterator<Item = (String, impl Display)>) {
        self.0 += &format!("# HELP habitus_{name}_total {help}.\n# TYPE habitus_{name}_total counter\n");
        self.0.extend(samples.map(|(labels, value)| format!("habitus_{name}_total{{{labels}}} {value}\n")));
    }
}
