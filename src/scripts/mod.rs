//! Running a script in the sandbox, with a socket of its own through which it reaches tools, the model and people.

mod desk;
mod downloads;
mod schema;
pub mod wire;

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
pub use desk::{Desk, Log, Reach, confined};
pub use downloads::{host_of, links_in};
use habitus_config::{Config, clip, text};
use habitus_sandbox::{Confined, Finished, Sandbox};
use habitus_skills::{Files, Skill};
pub use schema::json_in;
use serde::{Deserialize, Serialize};
use tokio::net::UnixListener;

pub const RUN: &str = "scripts/run";
pub const CARRY_OVER_BYTES: usize = 2048;

/// Bodies by URL.
pub type Downloads = BTreeMap<String, Vec<u8>>;

/// What a script is told of its run.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Inputs {
    pub job: String,
    pub time: String,
    pub state: String,
    pub focus: String,
    /// Other jobs' latest outputs, by name.
    pub outputs: BTreeMap<String, String>,
    pub stdin: String,
    pub parameters: BTreeMap<String, String>,
}

pub enum Program<'a> {
    /// The owner's own command.
    Shell(&'a str),
    /// A skill's `scripts/run`, from these files rather than from whatever is on the disk by now.
    Skill(&'a Skill, &'a Files),
}

pub struct Script<'a> {
    pub program: Program<'a>,
    pub inputs: &'a Inputs,
    /// Whether it may use the network itself.
    pub network: bool,
    pub timeout: Duration,
}

/// What a script did.
pub struct Performance {
    pub finished: Finished,
    pub state: String,
    pub log: Log,
}

impl Performance {
    /// What it printed, if it succeeded.
    pub fn stdout(&self) -> Result<&str> {
        let Finished { status, stdout, stderr, cut } = &self.finished;
        let said = if stderr.trim().is_empty() { stdout } else { stderr };
        match status {
            None => bail!("the script ran out of time"),
            Some(0) => ensure!(!cut, "the script printed more than 1 MB; write a file, and attach it with MEDIA:"),
            Some(status) => bail!("the script ended with status {status}: {}", clip::tail(said.trim(), 1_200)),
        }
        Ok(stdout)
    }
}

impl Script<'_> {
    /// An error means that it could not be run, or was stopped. How it fared is in the performance.
    pub async fn run(&self, mut desk: Desk) -> Result<Performance> {
        let home = desk.home.clone();
        let cancel = desk.cancel.clone();
        let exchange = tempfile::Builder::new().prefix("habitus-run-").tempdir()?;
        let folder = exchange.path().canonicalize()?;
        let sandbox = Sandbox::for_session(&home.config, &home.db, &desk.place);
        ensure!(sandbox.remote()?.is_none(), "scripts run on this machine, but terminal.backend names another");
        let confined = Confined {
            snapshot: desk.copy.clone(),
            ..self.lay_out(&home.config, &sandbox, &folder, &desk.place.workdir)?
        };
        let listener = UnixListener::bind(folder.join("socket")).context("cannot make the script's socket")?;
        let finished = tokio::select! {
            finished = sandbox.run(confined) => finished?,
            broken = desk.serve(listener) => return Err(broken),
            () = cancel.cancelled() => bail!("it was stopped"),
        };
        Ok(Performance { finished, state: read_state(&home.config, &folder.join("state"))?, log: desk.finish() })
    }

    /// Fills the folder through which the script gets its inputs and the `habitus` command.
    fn lay_out(&self, config: &Config, sandbox: &Sandbox, folder: &Path, workdir: &Path) -> Result<Confined> {
        let Inputs { job, time, state, focus, outputs, stdin, parameters } = self.inputs;
        let inside = |name: &str| folder.join(name).display().to_string();
        ["bin", "outputs"].iter().try_for_each(|name| std::fs::create_dir(folder.join(name)))?;
        std::fs::write(folder.join("state"), state)?;
        outputs.iter().try_for_each(|(name, output)| std::fs::write(folder.join("outputs").join(name), output))?;
        let program = own_program()?;
        symlink(&program, folder.join("bin/habitus"))?;

        let variables = [
            ("PATH", format!("{}:{}", inside("bin"), std::env::var("PATH").unwrap_or_default())),
            (wire::SOCKET_VARIABLE, inside("socket")),
            ("HABITUS_JOB", job.clone()),
            ("HABITUS_RUN_TIME", time.clone()),
            ("HABITUS_FOCUS", focus.replace('\0', "")),
            ("HABITUS_CARRY_OVER", inside("state")),
            ("HABITUS_OUTPUTS", inside("outputs")),
        ];
        let mut variables: Vec<_> = variables.map(|(name, value)| (name.to_owned(), value)).into();
        variables.extend(
            parameters
                .iter()
                .map(|(name, value)| (format!("PARAM_{}", name.to_uppercase().replace('-', "_")), value.clone())),
        );
        let arguments = match self.program {
            Program::Shell(command) => vec!["-c".into(), command.into()],
            Program::Skill(skill, files) => {
                // An editor may have saved it with a BOM or CRLF, or without leave to run it.
                let mut files = files.clone();
                if let Ok(script) = files.text(RUN) {
                    files.set(RUN, script)?;
                }
                files.write_to(&folder.join("skill"))?;
                variables.extend(sandbox.variables_of(&skill.grantee(), &skill.needs.variables)?);
                variables.push(("HABITUS_SKILL_DIR".to_owned(), inside("skill")));
                // Through a shell, so that a script with no `#!` line runs too.
                vec!["-c".into(), "exec \"$0\"".into(), folder.join("skill").join(RUN).into()]
            }
        };
        Ok(Confined {
            arguments,
            variables,
            stdin: stdin.clone().into(),
            timeout: self.timeout,
            network: self.network,
            writable: [&config.settings.sandbox.writable[..], &[folder.to_owned()]].concat(),
            readable: vec![program],
            ..Confined::new("/bin/sh", workdir)
        })
    }
}

/// After an upgrade, Linux reports a running program's path with a mark on it.
fn own_program() -> Result<PathBuf> {
    let path = std::env::current_exe()?;
    Ok(path.to_str().and_then(|path| path.strip_suffix(" (deleted)")).map_or(path.clone(), PathBuf::from))
}

fn read_state(config: &Config, path: &Path) -> Result<String> {
    // It is read from outside the sandbox.
    ensure!(!path.is_symlink(), "the carry-over file must not be a link");
    let state = text::read_optional(path, CARRY_OVER_BYTES as u64).context("the carry-over is not usable")?;
    Ok(config.secrets.mask(&state.unwrap_or_default()).into_owned())
}
