//! `logs`: the newest lines, and with `-f` those still to come.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use habitus_config::{Home, clip};
use notify::{RecursiveMode, Watcher};

use super::Global;
use super::output::Output;

/// How much of the end of each file is searched for the last lines.
const TAIL_BYTES: u64 = 4 << 20;

#[derive(Args)]
pub struct Arguments {
    /// Keep printing lines as they are written
    #[arg(short, long)]
    follow: bool,
    /// How many lines to start with
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    lines: usize,
}

pub(super) async fn run(arguments: &Arguments, global: Global) -> Result<ExitCode> {
    let folder = Home::locate()?.logs();
    std::fs::create_dir_all(&folder)?;
    let (lines, end) = last_lines(&folder, arguments.lines)?;
    if arguments.follow {
        follow(&folder, lines, end, global.output()).await
    } else {
        global.output().print(&lines, || lines.join("\n"))
    }
}

/// Where reading has got to.
#[derive(Default)]
struct Position {
    file: PathBuf,
    offset: u64,
}

fn last_lines(folder: &Path, count: usize) -> Result<(Vec<String>, Position)> {
    let mut lines = Vec::new();
    let mut end = None;
    for file in files(folder)?.into_iter().rev() {
        let (older, offset) = read_from(&file, file.metadata()?.len().saturating_sub(TAIL_BYTES))?;
        end.get_or_insert(Position { file, offset });
        lines.splice(0..0, older.lines().map(str::to_owned));
        if lines.len() >= count {
            break;
        }
    }
    lines.drain(..lines.len().saturating_sub(count));
    Ok((lines, end.unwrap_or_default()))
}

/// Prints `lines`, then whatever is written after `position`, until the reader leaves.
async fn follow(folder: &Path, mut lines: Vec<String>, mut position: Position, output: Output) -> Result<ExitCode> {
    let (sender, mut changes) = tokio::sync::watch::channel(());
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        sender.send_if_modified(|()| event.is_ok_and(|event| !event.kind.is_access()));
    })?;
    watcher.watch(folder, RecursiveMode::NonRecursive)?;
    loop {
        lines.extend(lines_after(folder, &mut position)?);
        for line in lines.drain(..) {
            // Under `--json`, one JSON string to a line.
            let shown = if output.json { serde_json::json!(line).to_string() } else { clip::printable(&line) };
            if writeln!(std::io::stdout(), "{shown}").is_err() {
                return Ok(ExitCode::SUCCESS);
            }
        }
        changes.changed().await?;
    }
}

/// Moves `position` past the lines that it gives.
fn lines_after(folder: &Path, position: &mut Position) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for file in files(folder)? {
        if file < position.file {
            continue;
        }
        let start = if file == position.file { position.offset } else { 0 };
        let (text, offset) = read_from(&file, start)?;
        lines.extend(text.lines().map(str::to_owned));
        *position = Position { file, offset };
    }
    Ok(lines)
}

/// Oldest first.
fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files: Vec<_> = folder.read_dir()?.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "log"));
    files.sort();
    Ok(files)
}

/// The whole lines from `start` on, and where they end.
fn read_from(path: &Path, start: u64) -> Result<(String, u64)> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.read_to_end(&mut bytes)?;
    let whole = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
    Ok((String::from_utf8_lossy(&bytes[..whole]).into_owned(), start + whole as u64))
}
