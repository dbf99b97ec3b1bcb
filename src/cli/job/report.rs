//! Jobs and their runs as text.

use habitus_config::{Config, clip};

use crate::cli::output::labelled;
use crate::jobs::JobView;
use crate::jobs::runs::Run;

fn joined<T: ToString>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}

pub fn job(view: &JobView) -> String {
    let spec = &view.spec;
    let optional = |value: &Option<String>| value.clone().unwrap_or_default();
    let limits = [
        spec.max_steps.map(|steps| format!("{steps} steps")),
        spec.max_tokens.map(|tokens| format!("{tokens} tokens")),
        spec.max_usd.map(|usd| format!("${usd}")),
        spec.timeout.map(|seconds| format!("{seconds} seconds")),
    ];
    labelled([
        ("Job", view.name.clone()),
        (if spec.no_agent { "Reminder" } else { "Prompt" }, spec.prompt.clone()),
        ("Script", optional(&spec.script)),
        ("Schedule", format!("{} {}", spec.schedule, optional(&spec.tz)).trim().to_owned()),
        ("State", format!("{} {}", view.state, optional(&view.paused)).trim().to_owned()),
        ("Next", view.upcoming.join("\n")),
        ("Folder", view.folder.display().to_string()),
        ("Deliver", joined(&spec.deliver)),
        ("Reads", joined(&spec.context_from)),
        ("Skills", joined(&spec.skills)),
        ("Role", optional(&spec.role)),
        ("Model", optional(&spec.model)),
        ("Runs on", if spec.worker { "a worker" } else { "" }.to_owned()),
        ("Limits", joined(&limits.into_iter().flatten().collect::<Vec<_>>())),
        ("Granted", joined(&spec.grants)),
        ("Habit", view.habit.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("Carries", view.carry_over.state.clone()),
        ("Focus", view.carry_over.focus.clone()),
    ])
}

/// With `full`, the whole answer; else its start.
pub fn run(config: &Config, run: &Run, full: bool) -> String {
    let result = &run.result;
    let state = match (run.started, run.ended, result.ok) {
        (None, ..) => "waiting".to_owned(),
        (_, None, _) => "running".to_owned(),
        (.., ok) => format!("{} by {}", if ok { "ok" } else { "failed" }, result.by.name()),
    };
    let mut facts = vec![state];
    facts.extend(run.late.then(|| "late".to_owned()));
    facts.extend((result.usage.tokens() > 0).then(|| result.usage.to_string()));
    facts.extend((result.saved_tokens != 0).then(|| format!("saved {} tokens", result.saved_tokens)));
    facts.extend(result.habit_fault.iter().map(|fault| format!("the habit failed ({})", clip::line(fault, 80))));
    facts.extend(run.session.iter().map(|session| format!("session {session}")));
    facts.extend(run.deliveries.iter().map(|delivery| match (delivery.delivered, &delivery.error) {
        (Some(_), _) => format!("delivered to {}", delivery.target),
        (None, Some(error)) => format!("undelivered to {} ({error})", delivery.target),
        (None, None) => format!("waiting for {}", delivery.target),
    }));
    let said = result.error.as_ref().unwrap_or(&result.answer);
    let said = if full { said.replace('\n', "\n    ") } else { clip::line(said, 100) };
    format!("{}  {}\n    {said}", config.local_time(run.due), facts.join("; ")).trim_end().to_owned() + "\n"
}
