//! `import hermes`, and the offer of it in `setup`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use habitus_config::expand_tilde;

use super::output::progress;
use super::{BadCall, Global};
use crate::home::OpenHome;
use crate::import::{self, Options};

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    from: Agent,
}

#[derive(Subcommand)]
enum Agent {
    /// Bring over settings, keys, memories, skills, jobs, sessions and platforms. The source is never changed
    Hermes {
        /// Its home [default: $HERMES_HOME, else ~/.hermes or its active profile]
        dir: Option<PathBuf>,
        /// Say what would come over, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Who you are on a platform with several users, as in telegram:12345 (repeatable)
        #[arg(long, value_name = "PLATFORM:ID", value_parser = parse_account)]
        owner: Vec<String>,
    },
}

fn parse_account(text: &str) -> Result<String, String> {
    let is_platform = |name: &str| habitus_gateways::PLATFORMS.iter().any(|platform| platform.name == name);
    match text.split_once(':').map(|(platform, id)| (platform.trim().to_lowercase(), id.trim())) {
        Some((platform, id)) if is_platform(&platform) && !id.is_empty() => Ok(format!("{platform}:{id}")),
        _ => Err("write a platform and your id there, as in telegram:12345".to_owned()),
    }
}

pub async fn run(arguments: Arguments, global: Global) -> Result<ExitCode> {
    let Agent::Hermes { dir, dry_run, owner } = arguments.from;
    let folder = dir.map_or_else(import::usual_home, |dir| expand_tilde(&dir));
    if !import::is_home(&folder) {
        let folder = folder.display();
        return Err(BadCall::new(format!("{folder} is not a Hermes home; name the folder that holds its config.yaml")));
    }
    import_and_report(OpenHome::open()?, folder, Options { dry_run, owners: owner }, global).await
}

async fn import_and_report(home: OpenHome, folder: PathBuf, options: Options, global: Global) -> Result<ExitCode> {
    progress(format!("Reading {}…", folder.display()));
    let report = tokio::task::spawn_blocking(move || import::hermes(&home, &folder, options)).await??;
    global.output().print(&report, || report.to_string())
}

/// Asks whether to import a Hermes home that never was. Gives a status if that brought a model, so that setup is done.
pub(super) async fn offer(home: &OpenHome, global: Global) -> Result<Option<ExitCode>> {
    let folder = import::usual_home();
    if !import::is_home(&folder) || import::was_imported(&home.db, &folder)? {
        return Ok(None);
    }
    write!(io::stderr(), "Found Hermes Agent in {}. Import it? It is left as it is. [Y/n] ", folder.display())?;
    let mut answer = String::new();
    ensure!(io::stdin().read_line(&mut answer)? > 0, "setup was cancelled, and nothing was saved");
    if !["", "y", "yes"].contains(&answer.trim().to_lowercase().as_str()) {
        return Ok(None);
    }
    let status = match import_and_report(home.clone(), folder, Options::default(), global).await {
        Ok(status) => Some(status),
        Err(error) => {
            progress(format!("error: {error:#}"));
            None
        }
    };
    let brought_model = home.reload()?.config.settings.model != home.config.settings.model;
    if brought_model {
        progress("\n`habitus doctor` tests the model, and `habitus` starts a chat.");
    }
    Ok(status.filter(|_| brought_model))
}
