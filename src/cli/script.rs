//! `tool`, `ask` and `send`. In a script they go to the run that started it; elsewhere they act as the owner.

use std::io::{IsTerminal, Write, stdin};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Subcommand;
use habitus_config::text;
use serde_json::{Value, json};

use super::{BadCall, Global};
use crate::scripts::handle_as_owner;
use crate::scripts::wire::{self, Request};

const LARGEST_SCHEMA: u64 = 1 << 20;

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

fn parse_object(what: &str, json: &str) -> Result<Value> {
    let object: serde_json::Map<_, _> =
        serde_json::from_str(json).map_err(|error| BadCall::new(format!("{what} must be a JSON object: {error}")))?;
    Ok(object.into())
}

/// `given` is a schema, or the path of a file that holds one.
fn read_schema(given: &str) -> Result<Value> {
    if given.trim_start().starts_with('{') {
        parse_object("the schema", given)
    } else {
        parse_object("the schema", &text::read(given.as_ref(), LARGEST_SCHEMA)?)
    }
}

fn to_request(command: Command) -> Result<Request> {
    Ok(match command {
        Command::Tool { name, arguments } => {
            let json = if arguments == "-" { piped()? } else { arguments };
            Request::Tool { name, arguments: parse_object("the arguments", &json)? }
        }
        Command::Ask { prompt, schema } => {
            let schema = schema.as_deref().map(read_schema).transpose()?;
            Request::Ask { prompt, material: piped()?, schema }
        }
        Command::Send { target, text: Some(text) } if text != "-" => Request::Send { target, text },
        Command::Send { target, .. } => Request::Send { target, text: piped()? },
    })
}

pub(super) async fn run(command: Command, global: Global) -> Result<ExitCode> {
    let request = to_request(command)?;
    let result = match std::env::var_os(wire::SOCKET_VARIABLE) {
        Some(socket) => wire::call(socket.as_ref(), &request)?,
        None => {
            let host = global.host()?;
            handle_as_owner(&host.home, &host.meter, std::env::current_dir()?, request).await?
        }
    };
    let mut stdout = std::io::stdout();
    if global.json || stdout.is_terminal() {
        let text = String::from_utf8_lossy(&result);
        return global.output().print(&json!({"result": text}), || text.to_string());
    }
    // A pipe gets the very bytes, which may be no text at all.
    match stdout.write_all(&result).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
