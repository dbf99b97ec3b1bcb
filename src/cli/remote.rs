//! `--remote`: which commands work on another machine's daemon, and passing them on.

use std::io::{IsTerminal, stdin};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgMatches, CommandFactory};

use super::{BadCall, Cli, Global};
use crate::home::OpenHome;
use crate::remote::{self, Remote};
use crate::scripts::wire::SOCKET_VARIABLE;

/// Any other command is refused, so that a new one cannot quietly use the wrong machine's files.
const PASSED_ON: [&str; 18] = [
    "ask", "config", "curator", "doctor", "index", "job", "logs", "mcp", "memory", "pair", "review", "search", "send",
    "session", "skill", "status", "tool", "usage",
];

/// The address that was given, unless the command is meant for this machine after all.
pub fn address(given: Option<&str>) -> Option<&str> {
    // A script's commands belong to the run that started it, whatever the environment it inherited says.
    let is_settled = has_arrived() || std::env::var_os(SOCKET_VARIABLE).is_some();
    given.filter(|address| !address.trim().is_empty() && !is_settled)
}

/// Whether the daemon is running this command for another machine.
pub fn has_arrived() -> bool {
    std::env::var_os(remote::ARRIVED_VARIABLE).is_some()
}

pub fn daemon_at(address: &str, global: Global) -> Result<Remote> {
    if global.offline {
        return Err(BadCall::new("--offline keeps to this machine's models, so it cannot go with --remote"));
    }
    Remote::new(OpenHome::open()?, address).map_err(BadCall::new)
}

/// Runs this process's command line on the daemon's machine.
pub async fn pass_on(address: &str, global: Global) -> Result<ExitCode> {
    let matches = Cli::command().get_matches();
    let call = Call::of(&matches);
    if let Some(why) = call.obstacle() {
        return Err(BadCall::new(why));
    }
    let arguments = std::env::args_os().skip(1).map(|argument| argument.into_string());
    let arguments = arguments.collect::<Result<_, _>>().map_err(|_| BadCall::new("an argument is not Unicode"))?;
    let stdin = call.reads_stdin().then(tokio::io::stdin);
    Ok(daemon_at(address, global)?.run(arguments, stdin).await?.into())
}

struct Call<'a> {
    /// Such as `session` and `import`.
    names: Vec<&'a str>,
    arguments: &'a ArgMatches,
}

impl<'a> Call<'a> {
    fn of(mut arguments: &'a ArgMatches) -> Self {
        let mut names = Vec::new();
        while let Some((name, inner)) = arguments.subcommand() {
            names.push(name);
            arguments = inner;
        }
        Self { names, arguments }
    }

    fn has(&self, id: &str, test: impl Fn(&str) -> bool) -> bool {
        let mut values = self.arguments.try_get_raw(id).ok().flatten().into_iter().flatten();
        values.any(|value| test(value.to_string_lossy().trim()))
    }

    fn is_set(&self, flag: &str) -> bool {
        self.has(flag, |value| value == "true")
    }

    /// Why it cannot run on the other machine, and what to do instead.
    fn obstacle(&self) -> Option<String> {
        let is_relative = |path: &str| !path.is_empty() && !path.starts_with(['/', '~']);
        let is_git = |source: &str| (source.contains("://") || source.contains('@')) && !Path::new(source).exists();
        let why = match self.names[..] {
            ["session", "import"] if !self.has("file", |file| file == "-") => {
                "pipe the file in: `session import - < FILE`"
            }
            ["skill", "add"] if !self.has("source", is_git) => "it cannot read this machine's files; give a git URL",
            ["skill", "add"] if !self.is_set("yes") && !self.is_set("dry_run") => {
                "it cannot ask first; read the scripts with --dry-run, then add --yes"
            }
            ["review", "edit"] => "it needs an editor on the daemon's machine; use the dashboard, or run it there",
            ["ask"] if self.has("schema", |schema| !schema.starts_with('{')) => "give the schema itself, not a file",
            ["job", _] if self.has("workdir", is_relative) || self.has("grant_folder", is_relative) => {
                "give each folder's full path on the daemon's machine"
            }
            ["job", _] if self.has("script", |script| is_relative(script) && Path::new(script).is_file()) => {
                "copy the script to the daemon's machine, and give its full path there"
            }
            [name, ..] if PASSED_ON.contains(&name) => return None,
            _ => "run it on the daemon's machine, or add --remote '' to use this machine's home",
        };
        Some(format!("`{}` cannot use --remote: {why}", self.names.join(" ")))
    }

    /// Any other command leaves its input alone, for whatever comes next in a script.
    fn reads_stdin(&self) -> bool {
        match self.names[..] {
            ["mcp"] | ["session", "import"] => true,
            ["search"] => self.is_set("stdin"),
            ["ask"] => !stdin().is_terminal(),
            ["tool"] => self.has("arguments", |arguments| arguments == "-"),
            ["send"] => !stdin().is_terminal() && !self.has("text", |text| text != "-"),
            _ => false,
        }
    }
}
