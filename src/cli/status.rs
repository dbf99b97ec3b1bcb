//! `status`.

use std::process::ExitCode;

use anyhow::Result;
use habitus_config::Config;

use super::Global;
use crate::chat::Health;
use crate::daemon::client;
use crate::daemon::status::{self, Status};
use crate::faults::Fault;

pub(super) fn run(global: Global) -> Result<ExitCode> {
    let host = global.host()?;
    let status = status::gather(&host, client::vitals(&host.home.config.paths)?)?;
    global.output().print(&status, || render(&host.home.config, &status))
}

fn render(config: &Config, status: &Status) -> String {
    let model = if status.model.is_empty() { "chosen at first use" } else { &status.model };
    let mut rows = vec![("Model", model.to_owned())];
    if let Some(daemon) = &status.daemon {
        let since = config.local_time(daemon.since);
        rows.push(("Daemon", format!("running since {since} (process {})", daemon.pid)));
        if let Some(url) = &daemon.http {
            rows.push(("HTTP", url.clone()));
        }
        let open = format!("{} open, {} working", daemon.open_sessions, daemon.busy_sessions);
        rows.push(("Sessions", format!("{} in all, {open}", status.sessions)));
    } else {
        rows.push(("Daemon", "not running".to_owned()));
        rows.push(("Sessions", status.sessions.to_string()));
    }
    let next_jobs: String = status.next_jobs.iter().map(|job| format!("\n{job}")).collect();
    rows.push(("Jobs", format!("{}{next_jobs}", status.jobs)));
    rows.push(("Gateways", gateway_lines(config, &status.gateways)));
    if status.unread > 0 {
        rows.push(("Unread", format!("{} from jobs; open a chat, or see `habitus job history`", status.unread)));
    }
    let proposals = match status.proposals {
        0 => "none".to_owned(),
        count => format!("{count} waiting in `habitus review`"),
    };
    rows.push(("Proposals", proposals));
    rows.push(("Today", status.today.to_string()));
    rows.push(("Failures", failure_lines(config, &status.failures)));
    super::output::labelled(rows)
}

fn gateway_lines(config: &Config, gateways: &[Health]) -> String {
    let lines = gateways.iter().map(|gateway| {
        let since = gateway.since.map(|since| format!(" since {}", config.local_time(since))).unwrap_or_default();
        format!("{}: {}{since}", gateway.name, gateway.state)
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn failure_lines(config: &Config, failures: &[Fault]) -> String {
    if failures.is_empty() {
        return "none".to_owned();
    }
    let lines = failures.iter().map(|fault| {
        let since = fault.since.map(|since| format!(" (since {})", config.local_time(since))).unwrap_or_default();
        format!("{}{since}: {}", fault.subject, fault.message)
    });
    lines.collect::<Vec<_>>().join("\n")
}
