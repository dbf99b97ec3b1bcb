//! `pair`: who may talk to the agent in chat apps.

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Subcommand};
use habitus_config::Config;
use habitus_memory::OWNER;
use jiff::SignedDuration;
use serde_json::json;

use super::output::progress;
use super::{BadCall, Global};
use crate::chat::pairing::{self, Account};
use crate::home::OpenHome;
use crate::outbox::{OpenGateway, Target};

const LONGEST_NAME: usize = 64;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    who: Who,
    /// How long the code is good for, at most a week
    #[arg(long, value_name = "N", default_value_t = 60, value_parser = clap::value_parser!(u16).range(1..=10_080))]
    minutes: u16,
}

#[derive(Args)]
struct Who {
    /// The account is yours [default: it is a new guest's]
    #[arg(long, conflicts_with = "person")]
    owner: bool,
    /// The account is this person's, who has one memory on all platforms
    #[arg(long, value_name = "NAME")]
    person: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Show who is paired, and the strangers who wrote lately
    List,
    /// Let an account in without a code
    Approve {
        #[arg(value_name = "GATEWAY:ID")]
        account: String,
        #[command(flatten)]
        who: Who,
    },
    /// Unpair an account, or all of a person's
    Remove {
        #[arg(value_name = "GATEWAY:ID|NAME")]
        who: String,
    },
    /// Withdraw every code that has not been used
    Cancel,
}

impl Who {
    fn person(&self) -> Result<Option<&str>> {
        let Some(name) = self.person.as_deref().map(str::trim) else { return Ok(self.owner.then_some(OWNER)) };
        let is_name = name.starts_with(char::is_alphanumeric) && !name.contains(char::is_control);
        if !is_name || name.chars().count() > LONGEST_NAME {
            return Err(BadCall::new(format!(
                "a name starts with a letter or digit, and has at most {LONGEST_NAME} characters"
            )));
        }
        Ok(Some(if name.eq_ignore_ascii_case(OWNER) { OWNER } else { name }))
    }
}

pub async fn run(arguments: Arguments, global: Global) -> Result<ExitCode> {
    let home = OpenHome::open()?;
    let output = global.output();
    match arguments.command {
        None => invite(&home, arguments.who.person()?, arguments.minutes, global),
        Some(Command::List) => {
            let accounts = pairing::accounts(&home.db)?;
            output.print(&accounts, || list(&home.config, &accounts))
        }
        Some(Command::Approve { account, who }) => {
            let (gateway, id) = find(&home, &account).map_err(|error| BadCall::new(format!("{error:#}")))?;
            let person = pairing::approve(&home.db, &gateway.name, &id, who.person()?)?;
            let result = json!({"gateway": gateway.name, "id": id, "person": person});
            output.print(&result, || format!("Paired {}:{id} as {person}.", gateway.name))
        }
        Some(Command::Remove { who }) => remove(&home, who.trim(), global),
        Some(Command::Cancel) => {
            let count = pairing::cancel_all(&home.db)?;
            output.print(&json!({"cancelled": count}), || format!("Codes withdrawn: {count}."))
        }
    }
}

fn invite(home: &OpenHome, person: Option<&str>, minutes: u16, global: Global) -> Result<ExitCode> {
    if home.config.settings.gateways.is_empty() {
        return Err(BadCall::new("no chat platform is set up; run `habitus setup --gateway PLATFORM` first"));
    }
    let invitation = pairing::invite(&home.db, person, SignedDuration::from_mins(minutes.into()))?;
    if !home.daemon_is_up() {
        progress("The daemon is not running, so nothing hears the code yet: run `habitus daemon start`.");
    }
    let becomes = match person {
        Some(OWNER) => "acts as you, with your files and your memory".to_owned(),
        Some(name) => format!("talks to it as the guest {name}"),
        None => "talks to it as a new guest (for an account of your own, use --owner)".to_owned(),
    };
    let code = &invitation.code;
    let until = home.config.local_time(invitation.expires);
    let how = format!("Send `/pair {code}` to the bot in a private chat. It works once, until {until}.");
    global.output().print(&invitation, || format!("{code}\n\n{how}\nWhoever sends it {becomes}."))
}

/// The gateway of `GATEWAY:ID`, and the id as that gateway spells it.
fn find(home: &OpenHome, account: &str) -> Result<(OpenGateway, String)> {
    let Ok(Target::Chat { gateway, place: Some(id) }) = account.parse() else {
        anyhow::bail!("name the account as GATEWAY:ID; `habitus pair list` shows them");
    };
    let gateway = OpenGateway::for_sending(&home.config, &home.db, &gateway)?;
    let id = gateway.adapter.canonical_person(&id);
    Ok((gateway, id))
}

fn remove(home: &OpenHome, who: &str, global: Global) -> Result<ExitCode> {
    let account = find(home, who).ok();
    let as_stored = match &account {
        Some((gateway, id)) => format!("{}:{id}", gateway.name),
        None => who.to_owned(),
    };
    let removed = pairing::remove(&home.db, &as_stored)?;
    match account {
        Some((gateway, id)) if gateway.person_of(&id)?.is_some() => {
            progress(format!("{who} may still talk: take them out of gateways.{} in config.yaml.", gateway.name));
        }
        _ if removed == 0 => {
            return Err(BadCall::new(format!("`{who}` is not paired; `habitus pair list` shows who is")));
        }
        _ => {}
    }
    global.output().print(&json!({"removed": removed}), || format!("Accounts unpaired: {removed}."))
}

fn list(config: &Config, accounts: &[Account]) -> String {
    let line = |Account { gateway, id, name, person, at }: &Account| {
        let standing = person.as_ref().map_or("turned away".to_owned(), |person| format!("paired as {person}"));
        let account = habitus_config::clip::line(&format!("{gateway}:{id}"), 340);
        format!("{}  {account}  {standing}  {name}", config.local_time(*at)).trim_end().to_owned() + "\n"
    };
    match accounts {
        [] => "Nobody is paired, and no stranger has written.".to_owned(),
        _ => accounts.iter().map(line).collect(),
    }
}
