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
    let mut lines = Vec::new();
    let mut position = None;
    for file in files(&folder)?.into_iter().rev() {
        let (older, end) = read_from(&file, file.metadata()?.len().saturating_sub(TAIL_BYTES))?;
        position.get_or_insert((file, end));
        lines.splice(0..0, older.lines().map(str::to_owned));
        if lines.len() >= arguments.lines {
            break;
        }
    }
    let lines = &lines[lines.len().saturating_sub(arguments.lines)..];
    if !arguments.follow {
        return global.output().print(&lines, || lines.join("\n"));
    }
    // Under `--json`, one JSON string to a line.
    let show = |line: &str| {
        writeln!(
            std::io::stdout(),
            "{}",
            if global.json { serde_json::json!(line).to_string() } else { clip::printable(line) }
        )
    };
    let (sender, mut changes) = tokio::sync::watch::channel(());
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        sender.send_if_modified(|()| event.is_ok_and(|event| !event.kind.is_access()));
    })?;
    watcher.watch(&folder, RecursiveMode::NonRecursive)?;
    let (mut current, mut offset) = position.unwrap_or_default();
    let mut shown = lines.iter().try_for_each(|line| show(line));
    while shown.is_ok() {
        for file in files(&folder)?.into_iter().filter(|file| *file >= current).collect::<Vec<_>>() {
            let (text, end) = read_from(&file, if file == current { offset } else { 0 })?;
            shown = shown.and_then(|()| text.lines().try_for_each(show));
            current = file;
            offset = end;
        }
        if shown.is_ok() {
            changes.changed().await?;
        }
    }
    Ok(ExitCode::SUCCESS)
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
