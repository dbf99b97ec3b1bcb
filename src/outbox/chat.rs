//! Delivery to a chat: a message in pieces, each recorded as it goes out so that none is sent twice.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use habitus_gateways::format::split;
use habitus_gateways::{Address, Button, GatewayError, GatewayResult, Text, Upload};

use super::delivery::until_stored;
use super::message::DueMessage;
use super::store::messages::{self, SentPiece};
use super::{Attachment, OpenGateway, local_fault};

/// Above the time that a large file takes on a slow link.
const CALL_TIMEOUT: Duration = Duration::from_secs(600);

enum Piece<'a> {
    Text(String, Vec<Button>),
    File(&'a Attachment),
}

pub async fn post(gateway: &OpenGateway, place: Option<&str>, message: &DueMessage) -> GatewayResult<()> {
    if !gateway.can_send() {
        let title = gateway.platform.title;
        return Err(GatewayError::Temporary(format!(
            "{title} takes messages only while the daemon is connected to it"
        )));
    }
    let to = guarded(gateway.resolve(place)).await?;
    for (number, piece) in pieces(gateway, message).iter().enumerate().skip(message.pieces_sent) {
        let id = guarded(send(gateway, &to, message, number, piece)).await?;
        let sent = SentPiece { message: message.id, number, gateway: &gateway.name, chat: &to.chat, platform_id: &id };
        until_stored(|| messages::record_piece(&gateway.db, &sent)).await.map_err(local_fault)?;
    }
    Ok(())
}

/// An adapter that hangs or panics must not take the other deliveries with it.
async fn guarded<T>(call: impl Future<Output = GatewayResult<T>>) -> GatewayResult<T> {
    match tokio::time::timeout(CALL_TIMEOUT, AssertUnwindSafe(call).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_)) => Err(GatewayError::Temporary("the adapter crashed, which is a bug".to_owned())),
        Err(_) => Err(GatewayError::Temporary("timed out".to_owned())),
    }
}

/// The text first, with any buttons under its last piece, and then the files.
fn pieces<'a>(gateway: &OpenGateway, message: &'a DueMessage) -> Vec<Piece<'a>> {
    let abilities = gateway.adapter.abilities();
    let why_left_out = match abilities.upload_limit {
        0 => format!("{} carries no files", gateway.platform.title),
        limit @ ..1_000_000 => format!("the limit here is {} kB", limit / 1_000),
        limit => format!("the limit here is {} MB", limit / 1_000_000),
    };
    let mut text = message.text.clone();
    let mut files = Vec::new();
    for file in &message.files {
        if abilities.upload_limit > 0 && file.data.len() as u64 <= abilities.upload_limit {
            files.push(Piece::File(file));
        } else {
            text += &format!("\n\n{}", left_out_note(file, &why_left_out));
        }
    }
    let texts = split(&text, &abilities.layout);
    let mut pieces: Vec<_> = texts.into_iter().map(|text| Piece::Text(text, Vec::new())).collect();
    if let Some(Piece::Text(_, buttons)) = pieces.last_mut()
        && message.framing.buttons.len() <= abilities.buttons
    {
        buttons.clone_from(&message.framing.buttons);
    }
    pieces.extend(files);
    pieces
}

fn left_out_note(file: &Attachment, why: &str) -> String {
    format!("(The file `{}` was not sent: {why}.)", file.name.replace('`', "'"))
}

/// Gives the platform's id for the piece.
async fn send(
    gateway: &OpenGateway,
    to: &Address,
    message: &DueMessage,
    number: usize,
    piece: &Piece<'_>,
) -> GatewayResult<String> {
    let key = format!("{}-{number}", message.key);
    let answers = message.framing.answers.clone();
    let text = match piece {
        Piece::Text(markdown, buttons) => {
            Text { markdown: markdown.clone(), key, answers, buttons: buttons.clone(), unfinished: false }
        }
        Piece::File(file) => {
            let upload = Upload { name: file.name.clone(), data: file.data.clone(), key, answers };
            match gateway.paced(&to.chat, gateway.adapter.send_file(to, &upload)).await {
                Err(GatewayError::Refused(why)) => {
                    let note = split(&left_out_note(file, &why), &gateway.adapter.abilities().layout).swap_remove(0);
                    Text { markdown: note, key: upload.key + "-note", answers: upload.answers, ..Text::default() }
                }
                outcome => return outcome,
            }
        }
    };
    if number == 0
        && let Some(draft) = &message.framing.replaces
    {
        match gateway.paced(&to.chat, gateway.adapter.edit(to, draft, &text)).await {
            // It may have been deleted, or be too old to edit.
            Err(GatewayError::Refused(_)) => {}
            outcome => return outcome.map(|()| draft.clone()),
        }
    }
    gateway.paced(&to.chat, gateway.adapter.send(to, &text)).await
}
