//! `batch`.

use std::io::{IsTerminal, stderr};
use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use habitus_config::{clip, text};
use habitus_memory::transfer::lines;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::output::progress;
use super::signals::Signals;
use super::{BadCall, Global, session};
use crate::batch::export::{self, Format};
use crate::batch::{self, Batch, Counts, Halt, Plan, Planned, Progress, Report, Runner, Site, Total, Workshop};
use crate::home::OpenHome;
use crate::jobs::when;
use crate::link::Attendance;
use crate::tools::skills;
use crate::workers::{Limits, Outcome, Queue};

pub const MOST_PARALLEL: i64 = 4096;
const PARALLEL_HERE: u16 = 4;
const OFFERED_TO_WORKERS: u16 = 256;
const LARGEST_CHECK: u64 = 1 << 20;
const FAILURES_SHOWN: u32 = 100;
/// Between lines of progress, where there is no terminal for a bar.
const PROGRESS_EVERY: Duration = Duration::from_secs(10);

#[derive(Args)]
#[command(
    subcommand_negates_reqs = true,
    override_usage = "habitus batch [OPTIONS] <FILE>\n       habitus batch <COMMAND>"
)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// JSON lines like {"prompt": "…", "check": "test -f out.txt"}, or - for standard input. Run it again to resume
    #[arg(required = true)]
    file: Option<PathBuf>,
    #[command(flatten)]
    options: Box<Options>,
}

#[derive(Args)]
struct Options {
    /// The folder for its results and its tasks' folders [default: FILE with the ending .batch]
    #[arg(short, long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Tasks at once [default: 4, or 256 with --workers]
    #[arg(short = 'j', long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_PARALLEL))]
    parallel: Option<u16>,
    /// A command or script file for tasks with no check of their own. It gets the answer on stdin, and exits 0 if all is right
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// Give every task this skill (repeatable)
    #[arg(long, value_name = "NAME")]
    skill: Vec<String>,
    /// Run each task with and without this skill, and judge the skill by the difference
    #[arg(long, value_name = "SKILL")]
    compare: Option<String>,
    /// Run each task this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// Run the tasks with this outcome again: error, failure, unknown or success
    #[arg(long, value_name = "OUTCOME", value_delimiter = ',', hide_possible_values = true, ignore_case = true)]
    retry: Vec<Outcome>,
    /// The model for tasks that name none: NAME or PROVIDER:NAME
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    /// Dollars for the whole batch, earlier runs of it included
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_usd: Option<f64>,
    /// Tokens for the whole batch, earlier runs of it included
    #[arg(long, value_name = "N")]
    max_tokens: Option<NonZeroU64>,
    /// Model calls in one task [default: budget.steps]
    #[arg(long, value_name = "N")]
    max_steps: Option<NonZeroU32>,
    /// How long one task may take
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = seconds)]
    timeout: u64,
    /// Have the workers at workers.url do the tasks
    #[arg(long, conflicts_with = "yes")]
    workers: bool,
    /// Run the tasks as sessions of your own, with your memory and skills, and learn from them
    #[arg(long, conflicts_with_all = ["workers", "compare"])]
    learn: bool,
    /// Approve whatever a task asks to do beyond its sandbox
    #[arg(short, long)]
    yes: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List batches, newest first
    List,
    /// Print a batch's trajectories as JSON lines, with secrets masked
    Export {
        /// Its tasks file, its folder or its id
        batch: PathBuf,
        #[arg(long, default_value = "openai", ignore_case = true)]
        format: Format,
        /// Only those with this outcome (repeatable)
        #[arg(long, value_delimiter = ',', ignore_case = true)]
        outcome: Vec<Outcome>,
    },
    /// Drop a batch's results and trajectories from the home. Its folder stays
    Remove {
        /// Its tasks file, its folder or its id
        batch: PathBuf,
    },
}

fn dollars(given: &str) -> Result<f64> {
    let amount = given.trim_start_matches('$').parse().ok().filter(|amount: &f64| amount.is_finite() && *amount >= 0.0);
    amount.context("give an amount such as 2.50")
}

fn seconds(given: &str) -> Result<u64> {
    let seconds: u32 = given.parse().or_else(|_| anyhow::Ok(when::duration(given)?.as_secs().try_into()?))?;
    ensure!(seconds > 0, "a time-out is at least one second");
    Ok(seconds.into())
}

pub fn attendance(yes: bool) -> Attendance {
    if yes { Attendance::Preapproved } else { Attendance::Unattended }
}

pub async fn run(Arguments { command, file, options }: Arguments, global: Global) -> Result<ExitCode> {
    let Some(command) = command else { return start(&file.unwrap_or_default(), *options, global).await };
    let home = OpenHome::open()?;
    match command {
        Command::List => {
            let mut listed = Vec::new();
            let mut lines = String::new();
            for batch in Batch::all(&home)? {
                let counts = batch.counts()?;
                lines += &format!(
                    "{}  {}  {}: {counts}\n",
                    batch.id,
                    home.config.local_time(batch.created),
                    batch.folder.display()
                );
                let mut row = json!(counts);
                row["batch"] = json!(batch.id);
                row["folder"] = json!(batch.folder);
                row["created"] = json!(batch.created);
                listed.push(row);
            }
            let none = "No batches yet. Run one with `habitus batch tasks.jsonl`.";
            global.output().print(&listed, || if lines.is_empty() { none.to_owned() } else { lines })
        }
        Command::Export { batch, format, outcome } => {
            let batch = Batch::find(&home, &batch).map_err(BadCall::new)?;
            session::print_lines(|out| export::batch(&batch, format, &outcome, out))
        }
        Command::Remove { batch } => {
            let batch = Batch::find(&home, &batch).map_err(BadCall::new)?;
            batch.remove()?;
            let said = || format!("Removed batch {}. Its files are still in {}.", batch.id, batch.folder.display());
            global.output().print(&json!({"removed": batch.id}), said)
        }
    }
}

/// A script is read here, so that it can travel with the tasks and none of them can change it.
fn read_check(given: &str) -> Result<String> {
    let path = habitus_config::expand_tilde(given.as_ref());
    if !path.is_file() {
        return Ok(given.to_owned());
    }
    let script = text::read(&path, LARGEST_CHECK)?;
    let is_bare_python = !script.starts_with("#!") && path.extension().is_some_and(|ending| ending == "py");
    Ok(if is_bare_python { format!("#!/usr/bin/env python3\n{script}") } else { script })
}

fn plan(home: &OpenHome, file: &Path, options: &Options) -> Result<Plan> {
    let library = skills::library(home, std::env::current_dir().ok().as_deref());
    library.refresh()?;
    Ok(Plan {
        base: file.parent().unwrap_or(file).to_owned(),
        skills: options.skill.clone(),
        check: options.check.as_deref().filter(|check| !check.trim().is_empty()).map(read_check).transpose()?,
        model: options.model.clone(),
        rounds: options.repeat,
        compare: options.compare.as_ref().map(|name| library.require(name)).transpose()?,
        library,
    })
}

async fn start(file: &Path, options: Options, global: Global) -> Result<ExitCode> {
    let host = global.host()?;
    let home = host.home.clone();
    if options.workers && global.offline {
        return Err(BadCall::new("workers choose their own models, so --offline cannot hold for them"));
    }
    if file == Path::new("-") && options.out.is_none() {
        return Err(BadCall::new("tasks from standard input need a folder; give one with --out"));
    }
    let plan = plan(&home, file, &options).map_err(BadCall::new)?;
    let tasks = lines::open(file, &home.config.paths).map_err(BadCall::new)?;
    let (site, parallel) = match options.workers {
        true => (Site::Workers(Queue::open(&home).await?.into()), OFFERED_TO_WORKERS),
        false => (Site::Here(Workshop::new(host, attendance(options.yes), options.learn)?.into()), PARALLEL_HERE),
    };
    let usual = || Batch::usual_folder(file, plan.compare.as_ref().map(|skill| skill.name.as_str()));
    let (batch, _lock) = Batch::open(&home, &options.out.clone().unwrap_or_else(usual))?;
    let planned = plan.apply(&batch, &tasks).and_then(|planned| name_bad_lines(file, &batch, planned));
    let planned = planned.or_else(|error| batch.discard_if_empty().and(Err(BadCall::new(error))))?;
    options.retry.iter().try_for_each(|outcome| batch.reopen(*outcome))?;

    let stop = CancellationToken::new();
    let mut signals = Signals::listen()?;
    let on_signal = stop.clone();
    tokio::spawn(async move {
        signals.next().await;
        on_signal.cancel();
    });
    let mut view = View::new(&batch.counts()?, options.compare.is_some())?;
    let runner = Arc::new(Runner {
        batch,
        planned,
        site,
        parallel: options.parallel.unwrap_or(parallel).into(),
        limits: Limits { steps: options.max_steps, seconds: Some(options.timeout), ..Limits::default() },
        total: Total { tokens: options.max_tokens.map(NonZeroU64::get), usd: options.max_usd },
        stop,
    });
    let halt = runner.run(|event| view.show(event)).await;
    view.bar.finish_and_clear();
    conclude(&batch::report(&runner.batch, &runner.planned, halt?)?, options.compare.is_some(), global)
}

fn name_bad_lines(file: &Path, batch: &Batch, planned: Planned) -> Result<Planned> {
    planned.bad_lines.iter().for_each(|bad| progress(format!("{}, line {}: {}", file.display(), bad.line, bad.error)));
    if let more @ 1.. = planned.bad_line_count as usize - planned.bad_lines.len() {
        progress(format!("{more} more lines are bad."));
    }
    ensure!(batch.counts()?.tasks > 0, "{} has no task that can be run", file.display());
    Ok(planned)
}

struct View {
    bar: ProgressBar,
    last_line: Instant,
    failures: u32,
    /// Then failures are what is being counted, and no news.
    is_trial: bool,
}

impl View {
    fn new(counts: &Counts, is_trial: bool) -> Result<Self> {
        let finished = counts.tasks - counts.pending;
        if finished > 0 {
            progress(format!("{finished} of {} are done already.", counts.tasks));
        }
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len}, {eta} left  {wide_msg}")?;
        let bar = ProgressBar::new(counts.tasks.into()).with_style(style).with_position(finished.into());
        bar.reset_eta();
        Ok(Self { bar, last_line: Instant::now(), failures: 0, is_trial })
    }

    fn show(&mut self, event: Progress) {
        let (line, name, done, counts) = match event {
            Progress::Waiting(what) => return self.bar.suspend(|| progress(format!("Waiting for {what}."))),
            Progress::Finished { line, name, done, counts } => (line, name, done, counts),
        };
        let reason = done.reason.as_ref().filter(|_| !self.is_trial || done.outcome == Outcome::Error).cloned();
        let lost = done.files_lost.as_ref().map(|why| format!("its files stayed on the worker: {why}"));
        if let Some(news) = reason.or(lost).filter(|_| self.failures < FAILURES_SHOWN) {
            self.failures += 1;
            self.bar.suspend(|| progress(format!("Line {line} ({name}): {}", clip::line(&news, 400))));
        }
        self.bar.set_message(Counts { pending: 0, ..*counts }.to_string());
        self.bar.inc(1);
        if self.last_line.elapsed() >= PROGRESS_EVERY && !stderr().is_terminal() {
            self.last_line = Instant::now();
            progress(counts.to_string());
        }
    }
}

fn conclude(report: &Report, is_trial: bool, global: Global) -> Result<ExitCode> {
    global.output().print(report, || {
        let Report { counts, usage, results, .. } = report;
        let mut text = format!("{counts}.\nTokens: {usage}\nResults: {}\n", results.display());
        if let Some(tried) = &report.trial {
            text += &format!("\nPaired trial of {}:\n{}\n", tried.skill, tried.figures);
            text.extend((!tried.recorded).then_some("It is unfinished, so nothing is recorded yet.\n"));
            text.extend(tried.action.iter().map(|action| format!("So {action}.\n")));
        }
        text
    })?;
    let counts = &report.counts;
    if counts.error > 0 {
        progress("To run the tasks that were set aside again, add --retry error.");
    }
    let is_clean = counts.error == 0 && report.bad_lines.is_empty() && (is_trial || counts.failure == 0);
    let (why, status) = match report.stopped {
        None => return Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        Some(Halt::Budget) => ("the batch's budget is spent; raise it to go on", 3),
        Some(Halt::Unpriced) => ("--max-usd needs the model's price; set it under `prices`, or use --max-tokens", 3),
        Some(Halt::Errors) => ("one task after another could not be run; fix the cause above, and run it again", 1),
        Some(Halt::Interrupted) => ("interrupted; run it again to go on", 130),
    };
    progress(format!("stopped: {why}"));
    Ok(ExitCode::from(status))
}
