//! `tool`, `ask` and `send`. In a script they go to the run that started it; elsewhere they act as the owner.

use std::io::{IsTerminal, Write, stdin};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Subcommand;
use habitus_config::text;
use habitus_memory::OWNER;
use habitus_memory::journal::{Kind, Session};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{BadCall, Global};
use crate::outbox::{self, Outgoing};
use crate::scripts::wire::{self, Request};
use crate::scripts::{Desk, Reach};

#[derive(Subcommand)]
pub enum Command {
    /// Call one of the agent's tools, and print its whole, raw result
    Tool {
        name: String,
        /// Its arguments as JSON, or - to read them from standard input
        #[arg(default_value = "{}", value_name = "JSON")]
        arguments: String,
    },
    /// Put one question to the model, with no tools; piped input goes with it
    Ask {
        prompt: String,
        /// A JSON schema for the answer, or a file that holds one
        #[arg(long, value_name = "SCHEMA")]
        schema: Option<String>,
    },
    /// Send a message to `local`, `GATEWAY[:CHAT[:THREAD]]` or `webhook:URL`
    Send {
        target: String,
        /// By default, standard input
        #[arg(allow_hyphen_values = true)]
        text: Option<String>,
    },
}

fn piped() -> Result<String> {
    if stdin().is_terminal() {
        return Ok(String::new());
    }
    Ok(text::read_stream(stdin().lock(), wire::LARGEST_REQUEST / 2).context("cannot use the piped input")?.text)
}

fn parse(what: &str, json: &str) -> Result<Value> {
    let object: serde_json::Map<_, _> =
        serde_json::from_str(json).map_err(|error| BadCall::new(format!("{what} must be a JSON object: {error}")))?;
    Ok(object.into())
}

pub(super) async fn run(command: Command, global: Global) -> Result<ExitCode> {
    let request = match command {
        Command::Tool { name, arguments } => Request::Tool {
            name,
            arguments: parse("the arguments", &if arguments == "-" { piped()? } else { arguments })?,
        },
        Command::Ask { prompt, schema } => {
            let inline = |schema: String| {
                if schema.trim_start().starts_with('{') { Ok(schema) } else { text::read(schema.as_ref(), 1 << 20) }
            };
            let schema = schema.map(|schema| parse("the schema", &inline(schema)?)).transpose()?;
            Request::Ask { prompt, material: piped()?, schema }
        }
        Command::Send { target, text } => {
            Request::Send { target, text: text.filter(|text| text != "-").map_or_else(piped, Ok)? }
        }
    };
    let result = match std::env::var_os(wire::SOCKET_VARIABLE) {
        Some(socket) => wire::call(socket.as_ref(), &request)?,
        None => as_owner(request, global).await?,
    };
    if global.json {
        return global.output().print(&json!({"result": String::from_utf8_lossy(&result)}), String::new);
    }
    if std::io::stdout().is_terminal() {
        return global.output().print(&(), || String::from_utf8_lossy(&result).into_owned());
    }
    match std::io::stdout().write_all(&result).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

async fn as_owner(request: Request, global: Global) -> Result<Vec<u8>> {
    let host = global.host()?;
    let home = &host.home;
    let place = Session::stand_in(Kind::Conversation, OWNER, std::env::current_dir()?);
    let mut desk = Desk::new(home, &host.meter, &place, "From the command line".to_owned(), &CancellationToken::new());
    desk.reach = Reach { effects: true, ..Reach::default() };
    let result = desk.handle(request).await?;
    for (target, text) in desk.finish().sends {
        let (text, files) = outbox::split_media(&text, &place.workdir, |_| true)?;
        let message =
            Outgoing { person: OWNER, sender: "habitus send", run: None, ok: true, text: &text, files: &files };
        let id = home.db.write_synced(|transaction| outbox::enqueue(transaction, &target, &message))?;
        if let Some(why) = outbox::see_off(home, id).await? {
            let next = match home.daemon_is_up() {
                true => "the daemon keeps trying",
                false => "goes out after `habitus daemon start`",
            };
            anyhow::bail!("delivery to {target}: {why}. It stays in the outbox, and {next}");
        }
    }
    Ok(result)
}
