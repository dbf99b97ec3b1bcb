//! `status`.

use std::process::ExitCode;

use anyhow::Result;
use habitus_config::Config;

use super::Global;
use crate::daemon::client;
use crate::daemon::status::{self, Status};

pub(super) fn run(global: Global) -> Result<ExitCode> {
    let host = global.host()?;
    let status = status::gather(&host, client::vitals(&host.home.config.paths)?)?;
    global.output().print(&status, || render(&host.home.config, &status))
}

fn render(config: &Config, status: &Status) -> String {
    let mut rows =
        vec![("Model", if status.model.is_empty() { "chosen at first use".to_owned() } else { status.model.clone() })];
    match &status.daemon {
        Some(daemon) => {
            rows.push((
                "Daemon",
                format!("running since {} (process {})", config.local_time(daemon.since), daemon.pid),
            ));
            rows.extend(daemon.http.clone().map(|url| ("HTTP", url)));
            rows.push((
                "Sessions",
                format!("{} in all, {} open, {} working", status.sessions, daemon.open_sessions, daemon.busy_sessions),
            ));
        }
        None => rows.extend([("Daemon", "not running".to_owned()), ("Sessions", status.sessions.to_string())]),
    }
    let next = status.next_jobs.iter().map(|job| format!("\n{job}"));
    rows.push(("Jobs", status.jobs.to_string() + &next.collect::<String>()));
    let gateways = status.gateways.iter().map(|gateway| {
        let since = gateway.since.map(|since| format!(" since {}", config.local_time(since))).unwrap_or_default();
        format!("{}: {}{since}", gateway.name, gateway.state)
    });
    rows.push(("Gateways", gateways.collect::<Vec<_>>().join("\n")));
    if status.unread > 0 {
        rows.push(("Unread", format!("{} from jobs; open a chat, or see `habitus job history`", status.unread)));
    }
    rows.push((
        "Proposals",
        if status.proposals == 0 {
            "none".to_owned()
        } else {
            format!("{} waiting in `habitus review`", status.proposals)
        },
    ));
    rows.push(("Today", status.today.to_string()));
    let failures = status.failures.iter().map(|fault| {
        let since = fault.since.map(|since| format!(" (since {})", config.local_time(since))).unwrap_or_default();
        format!("{}{since}: {}", fault.subject, fault.message)
    });
    rows.push((
        "Failures",
        if status.failures.is_empty() { "none".to_owned() } else { failures.collect::<Vec<_>>().join("\n") },
    ));
    super::output::labelled(rows)
}
