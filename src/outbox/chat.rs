//! Delivery to a chat: a message in pieces, each recorded as it goes out so that none is sent twice.

use std::time::Duration;

use anyhow::Result;
use habitus_gateways::format::split;
use habitus_gateways::{Address, Button, Fault, Outcome, Text, Upload};
use habitus_memory::journal::{LineageId, TurnId};
use habitus_store::Db;
use rusqlite::{OptionalExtension, Params, params};
use serde::{Deserialize, Serialize};

use super::Attachment;
use super::courier::{Parcel, insist};
use super::line::{Line, local_fault};
use crate::home::OpenHome;

/// Above the time that a large file takes on a slow link.
const PATIENCE: Duration = Duration::from_secs(600);

/// How a message sits in its chat.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Framing {
    /// The platform's id of the message that it replies to.
    pub answers: Option<String>,
    /// The streamed message whose place it takes.
    pub replaces: Option<String>,
    /// Left out where the platform has too few, so the text must say how to answer without them.
    pub buttons: Vec<Button>,
}

enum Piece<'a> {
    Text(String, Vec<Button>),
    File(&'a Attachment),
}

pub async fn post(home: &OpenHome, line: &Line, place: Option<&str>, parcel: &Parcel) -> Outcome<()> {
    if !line.can_send() {
        let title = line.platform.title;
        return Err(Fault::Passing(format!("{title} takes messages only while the daemon is connected to it")));
    }
    let to = patiently(line.resolve(home, place)).await?;
    for (number, piece) in pieces(line, parcel).iter().enumerate().skip(parcel.pieces_sent) {
        let id = patiently(send(line, &to, parcel, number, piece)).await?;
        insist(|| record(&home.db, line, &to, parcel, number, &id)).await.map_err(local_fault)?;
    }
    Ok(())
}

async fn patiently<T>(call: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    // An adapter's panic must not take the other deliveries with it.
    let guarded = futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(call));
    let finished = tokio::time::timeout(PATIENCE, guarded).await.map_err(|_| Fault::Passing("timed out".to_owned()))?;
    finished.unwrap_or_else(|_| Err(Fault::Passing("the adapter crashed, which is a bug".to_owned())))
}

fn pieces<'a>(line: &Line, parcel: &'a Parcel) -> Vec<Piece<'a>> {
    let abilities = line.adapter.abilities();
    let (files, too_large): (Vec<_>, Vec<_>) = (parcel.files.iter())
        .partition(|file| abilities.upload_limit > 0 && file.data.len() as u64 <= abilities.upload_limit);
    let why = match abilities.upload_limit {
        0 => format!("{} carries no files", line.platform.title),
        limit @ ..1_000_000 => format!("the limit here is {} kB", limit / 1_000),
        limit => format!("the limit here is {} MB", limit / 1_000_000),
    };
    let notes = too_large.iter().map(|file| format!("\n\n{}", left_out(file, &why)));
    let mut texts = split(&(parcel.text.clone() + &notes.collect::<String>()), &abilities.layout);
    let buttons = Some(&parcel.framing.buttons).filter(|buttons| buttons.len() <= abilities.buttons);
    let last = texts.pop().map(|text| Piece::Text(text, buttons.cloned().unwrap_or_default()));
    let earlier = texts.into_iter().map(|text| Piece::Text(text, Vec::new()));
    earlier.chain(last).chain(files.into_iter().map(Piece::File)).collect()
}

fn left_out(file: &Attachment, why: &str) -> String {
    format!("(The file `{}` was not sent: {why}.)", file.name.replace('`', "'"))
}

async fn send(line: &Line, to: &Address, parcel: &Parcel, number: usize, piece: &Piece<'_>) -> Outcome<String> {
    let key = format!("{}-{number}", parcel.key);
    let answers = parcel.framing.answers.clone();
    let text = match piece {
        Piece::Text(markdown, buttons) => {
            Text { markdown: markdown.clone(), key, answers, buttons: buttons.clone(), unfinished: false }
        }
        Piece::File(file) => {
            let upload = Upload { name: file.name.clone(), data: file.data.clone(), key, answers };
            match line.paced(&to.chat, line.adapter.send_file(to, &upload)).await {
                Err(Fault::Refused(why)) => {
                    let note = split(&left_out(file, &why), &line.adapter.abilities().layout).swap_remove(0);
                    Text { markdown: note, key: upload.key + "-note", answers: upload.answers, ..Text::default() }
                }
                outcome => return outcome,
            }
        }
    };
    if let Some(draft) = parcel.framing.replaces.as_ref().filter(|_| number == 0) {
        match line.paced(&to.chat, line.adapter.edit(to, draft, &text)).await {
            // It may have been deleted, or be too old to edit.
            Err(Fault::Refused(_)) => {}
            outcome => return outcome.map(|()| draft.clone()),
        }
    }
    line.paced(&to.chat, line.adapter.send(to, &text)).await
}

fn record(db: &Db, line: &Line, to: &Address, parcel: &Parcel, number: usize, id: &str) -> Result<()> {
    db.write(|transaction| {
        let sql = "UPDATE outbox SET pieces_sent = ? WHERE id = ?";
        // Its job or its session may have been removed meanwhile.
        if transaction.prepare_cached(sql)?.execute([number as i64 + 1, parcel.id])? > 0 {
            let mut insert = transaction.prepare_cached("INSERT OR REPLACE INTO sent_pieces VALUES (?, ?, ?, ?)")?;
            insert.execute(params![line.name, to.chat, id, parcel.id])?;
        }
        Ok(())
    })
}

/// A message that went to a chat.
pub struct Sent {
    pub id: i64,
    /// The job or command that sent it; empty for the chat's own session.
    pub sender: String,
    pub text: String,
    pub created: i64,
    /// The session and the turn that it came from.
    pub lineage: Option<LineageId>,
    pub turn: Option<TurnId>,
    pub run: Option<crate::protocol::RunId>,
}

impl Sent {
    /// The one with a piece that the platform knows by this id.
    pub fn by_id(db: &Db, gateway: &str, chat: &str, id: &str) -> Result<Option<Self>> {
        Self::select(db, "AND sent_pieces.id = ?", [gateway, chat, id])
    }

    pub fn latest(db: &Db, gateway: &str, chat: &str) -> Result<Option<Self>> {
        Self::select(db, "ORDER BY message DESC LIMIT 1", [gateway, chat])
    }

    fn select(db: &Db, rest: &str, values: impl Params) -> Result<Option<Self>> {
        db.read(|connection| {
            let mut query = connection.prepare_cached(&format!(
                "SELECT message, sender, text, created, root, turn, run
                 FROM sent_pieces JOIN outbox ON outbox.id = message WHERE gateway = ? AND chat = ? {rest}"
            ))?;
            let sent = query.query_row(values, |row| {
                let (id, sender, text, created, lineage, turn, run) = row.try_into()?;
                Ok(Self { id, sender, text, created, lineage, turn, run })
            });
            Ok(sent.optional()?)
        })
    }
}
