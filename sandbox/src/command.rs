//! Starting the model's shell commands: approve, choose the confinement, run.

use std::io::PipeReader;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use habitus_config::template::{fill, section};

use super::child::spawn_with;
use super::supervisor::Confinement;
use super::{Access, Action, Child, Launch, Mode, Sandbox, environment};
use crate::{Grant, Requester};

/// Nobody is at the terminal to page through output or to type a password.
const UNATTENDED: [(&str, &str); 6] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("PYTHONUNBUFFERED", "1"),
];
const DENIALS: [&str; 3] = ["read-only file system", "permission denied", "operation not permitted"];
const NETWORK_FAILURES: [&str; 4] = ["resolve", "connect", "name resolution", "socket"];

pub struct Shell<'a> {
    pub command: &'a str,
    pub workdir: Option<&'a str>,
    /// A further folder that it asks to write in.
    pub write_to: Option<&'a str>,
    /// It asks to run with no sandbox.
    pub unsandboxed: bool,
}

pub struct Started {
    pub child: Child,
    /// Standard output and standard error, in the order they were written.
    pub output: PipeReader,
    /// Whether this machine's sandbox holds it.
    pub confined: bool,
    /// Whether it needed approval to run with no sandbox.
    pub approved: bool,
    /// Its input must be framed by [`Remote::frame`](super::Remote::frame).
    pub remote: bool,
}

impl Sandbox {
    pub async fn start(&self, shell: Shell<'_>, requester: &dyn Requester) -> Result<Started> {
        let remote = self.remote()?;
        let (launch, confinement, unconfined_because) = match &remote {
            Some(remote) => {
                let mark = uuid::Uuid::new_v4().simple().to_string();
                let launch = remote.launch("run", &[shell.workdir.unwrap_or("."), shell.command, &mark]);
                (launch, None, remote.rule(true))
            }
            None => {
                let launch = self.local_shell(&shell, requester)?;
                match self.confine(&shell, requester).await? {
                    Ok(confinement) => (launch, Some(confinement), None),
                    Err(rule) => (launch, None, Some(rule)),
                }
            }
        };
        let approved = unconfined_because.is_some() && self.mode() < Mode::Full;
        if let Some(rule) = unconfined_because {
            let place = match &remote {
                Some(remote) => {
                    format!("on {}{}", remote.name(), shell.workdir.map(|at| format!(" in {at}")).unwrap_or_default())
                }
                None => format!("in {}", launch.folder.display()),
            };
            let what = format!("run with no sandbox {place}: {}", shell.command);
            self.permit(Action { needs: Mode::Full, key: what.clone(), what, rule }, requester).await?;
        }
        let (output, writer) = std::io::pipe()?;
        let launch =
            Launch { stdin: Stdio::piped(), stdout: writer.try_clone()?.into(), stderr: writer.into(), ..launch };
        let confined = confinement.is_some();
        let child = spawn_with(&self.config, launch, confinement).await?;
        Ok(Started { child, output, confined, approved, remote: remote.is_some() })
    }

    fn local_shell(&self, shell: &Shell, requester: &dyn Requester) -> Result<Launch> {
        let folder = self.absolute(shell.workdir.unwrap_or("."))?;
        let folder = folder.canonicalize().with_context(|| format!("cannot work in {}", folder.display()))?;
        let program = ["/bin/bash", "/usr/bin/bash"].into_iter().find(|path| Path::new(path).exists());
        let mut variables = environment::for_temp_folder(self.temp_folder()?);
        if self.mode() == Mode::Full || shell.unsandboxed {
            variables.retain(|(name, _)| name == "TMPDIR");
        }
        variables.extend(UNATTENDED.map(|(name, value)| (name.to_owned(), value.to_owned())));
        variables.extend(self.variables_for(shell.command, requester)?);
        let arguments = vec!["-c".into(), shell.command.into()];
        Ok(Launch { arguments, variables, ..Launch::new(program.unwrap_or("/bin/sh"), folder) })
    }

    /// The confinement for a command or, if it is to have none, the rule that stands against that.
    async fn confine(&self, shell: &Shell<'_>, requester: &dyn Requester) -> Result<Result<Confinement, String>> {
        if shell.unsandboxed || self.mode() == Mode::Full {
            return Ok(Err(format!("sandbox.mode is {}, so commands run in the sandbox", self.mode())));
        }
        let mut policy = self.policy()?;
        if let Some(wanted) = shell.write_to.filter(|folder| !folder.trim().is_empty()) {
            let folder = self.readable(wanted)?;
            if policy.access(&folder) != Access::Write {
                ensure!(!policy.is_protected(&folder), "refused: {wanted} is protected; `write_to` cannot open it");
                self.permit_writing(&folder, &format!("run: {}", shell.command), requester).await?;
                if !folder.exists() {
                    std::fs::create_dir_all(&folder).with_context(|| format!("cannot make {wanted}"))?;
                }
                policy.allow_writing(&folder);
            }
        }
        Ok(policy.confinement().map_err(|why| format!("{why}, so each command needs approval")))
    }

    /// If the sandbox may be why a confined command went wrong: the rule, and how to ask for more.
    pub fn explain(&self, output: &str, failed: bool, requester: &dyn Requester) -> Result<Option<String>> {
        let lowered = output.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lowered.contains(phrase));
        if !failed && !says(&DENIALS) {
            return Ok(None);
        }
        let policy = self.policy()?;
        let rule = if paths_in(output).any(|path| policy.access(path) == Access::Hidden) {
            self.rule_for_secrets()
        } else if failed && !policy.network && says(&NETWORK_FAILURES) {
            "commands have no network (see sandbox.mode and sandbox.network)".to_owned()
        } else if says(if failed { &DENIALS } else { &DENIALS[..1] }) {
            let denials =
                output.lines().filter(|line| DENIALS.iter().any(|denial| line.to_lowercase().contains(denial)));
            let mut refused = denials.filter_map(|line| paths_in(line).last()?.parent());
            if let Some(folder) = refused.find(|folder| policy.zone_of(folder).is_none() && folder.parent().is_some()) {
                requester.report_denial(Grant::Folder(folder.to_owned()));
            }
            self.rule_for_writing()
        } else {
            return Ok(None);
        };
        Ok(Some(fill(section(include_str!("notes.md"), "blocked"), &[("rule", &rule)])))
    }
}

fn paths_in(text: &str) -> impl Iterator<Item = &Path> {
    text.split([' ', '\n', '\'', '"', ':', '‘', '’']).filter(|word| word.starts_with('/')).map(Path::new)
}
