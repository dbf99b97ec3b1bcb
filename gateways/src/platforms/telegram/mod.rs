//! Telegram's Bot API, by long polling. Every address holds the token, so none may reach an error.

mod updates;

use std::time::Duration;

use async_trait::async_trait;
use reqwest::RequestBuilder;
use reqwest::multipart::Form;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};
use updates::Bot;

use super::common::{LenientJson, file_part, truncated};
use crate::format::{Dialect, Layout, Unit, render};
use crate::transport::{JsonResponse, download_within};
use crate::{Abilities, Address, Context, Edits, Fault, Field, Gateway, Outcome, Platform, RemoteFile, Text, Upload};

pub const PLATFORM: Platform = Platform {
    name: "telegram",
    title: "Telegram",
    fields: &[Field::secret("token_env", TOKEN, "Bot token (send /newbot to @BotFather)")],
    owner_hint: "your numeric user id, not your @name",
    open: |context| Ok(Box::new(Telegram::new(context)?)),
};

const TOKEN: &str = "TELEGRAM_BOT_TOKEN";
const LONG_POLL: Duration = Duration::from_secs(25);
/// For a server that answers an idle poll at once.
const SHORTEST_IDLE_POLL: Duration = Duration::from_millis(500);
const LARGEST_PHOTO: usize = 10_000_000;
/// Telegram drops the styles and links past these.
const MOST_ENTITIES: usize = 100;

struct Telegram {
    context: Context,
    base: String,
    token: String,
}

#[async_trait]
impl Gateway for Telegram {
    fn abilities(&self) -> Abilities {
        Abilities {
            edits: Some(Edits { every: Duration::from_secs(2), most: u32::MAX }),
            typing: Some(Duration::from_secs(4)),
            buttons: 12,
            upload_limit: 50_000_000,
            pace: Duration::from_secs(1),
            silence: Some(LONG_POLL * 3),
            ..Abilities::text_only(Layout { dialect: Dialect::Telegram, size: 4096, unit: Unit::Utf16 })
        }
    }

    async fn identify(&self) -> Outcome<String> {
        Ok(format!("@{}", self.bot().await?.name))
    }

    async fn listen(&self) -> Outcome<()> {
        let bot = self.bot().await?;
        // The first poll does not wait, so that its answer proves the connection.
        let mut wait = Duration::ZERO;
        let mut offset = None;
        loop {
            let mut poll = json!({"timeout": wait.as_secs(), "allowed_updates": updates::KINDS});
            // An offset acknowledges once and is then forgotten: after a quiet week, ids may start again below it.
            if let Some(offset) = offset.take() {
                poll["offset"] = json!(offset);
            }
            let started = Instant::now();
            let updates = self.call("getUpdates", poll).await?;
            self.context.post.alive();
            for update in updates.items() {
                if let Some(incoming) = bot.translate(update) {
                    self.context.post.receive(incoming).await?;
                }
                if let Some(press) = update["callback_query"]["id"].non_empty() {
                    // This only stops the button's spinner, and fails for a press that waited.
                    let _ = self.call("answerCallbackQuery", json!({"callback_query_id": press})).await;
                }
                offset = update["update_id"].as_i64().map(|id| id.saturating_add(1));
            }
            if offset.is_none() && !wait.is_zero() {
                sleep_until(started + SHORTEST_IDLE_POLL).await;
            }
            wait = self.context.heartbeat(LONG_POLL).max(Duration::from_secs(1));
        }
    }

    async fn send(&self, to: &Address, text: &Text) -> Outcome<String> {
        id_of(&self.send_text("sendMessage", destination(to, text.answers.as_deref()), text).await?)
    }

    async fn send_file(&self, to: &Address, file: &Upload) -> Outcome<String> {
        if matches!(file.media_type().as_str(), "image/png" | "image/jpeg") && file.data.len() <= LARGEST_PHOTO {
            match self.upload("sendPhoto", "photo", to, file).await {
                // One that is too long or too wide for a photo still goes as a document.
                Err(Fault::Refused(_)) => {}
                outcome => return outcome,
            }
        }
        self.upload("sendDocument", "document", to, file).await
    }

    async fn edit(&self, at: &Address, id: &str, text: &Text) -> Outcome<()> {
        let message = json!({"chat_id": id_as_json(&at.chat), "message_id": id_as_json(id)});
        match self.send_text("editMessageText", message, text).await {
            Err(Fault::Refused(why)) if why.contains("message is not modified") => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn typing(&self, at: &Address) -> Outcome<()> {
        let mut action = destination(at, None);
        action["action"] = "typing".into();
        self.call("sendChatAction", action).await.map(drop)
    }

    async fn download(&self, file: &RemoteFile, limit: u64) -> Outcome<Vec<u8>> {
        let path = self.call("getFile", json!({"file_id": file.locator})).await?["file_path"].required("file")?;
        let address = format!("{}/file/bot{}/{path}", self.base, self.token);
        download_within(self.context.transport.http()?.get(address), limit).await
    }
}

impl Telegram {
    fn new(context: Context) -> Outcome<Self> {
        let token = context.secret(&context.settings.token_env, TOKEN)?;
        if !token.contains(':') || !token.chars().all(|c| c.is_ascii_alphanumeric() || ":_-".contains(c)) {
            let variable = context.settings.token_env.as_deref().unwrap_or(TOKEN);
            return Err(Fault::Setup(format!("{variable} must look like 123456:ABC-def; copy it from @BotFather")));
        }
        Ok(Self { base: context.base_url("https://api.telegram.org")?, token, context })
    }

    async fn bot(&self) -> Outcome<Bot> {
        let me = self.call("getMe", json!({})).await?;
        Ok(Bot { id: me["id"].as_i64().unwrap_or_default(), name: me["username"].required("name of the bot")? })
    }

    /// Sends or edits a text, with its styles if Telegram takes them.
    async fn send_text(&self, method: &str, mut message: Value, text: &Text) -> Outcome<Value> {
        // Fetching a preview would tell the link's host whatever the address says.
        message["link_preview_options"] = json!({"is_disabled": true});
        if !text.buttons.is_empty() {
            let keys =
                text.buttons.iter().map(|key| json!([{"text": truncated(&key.label, 64), "callback_data": key.data}]));
            message["reply_markup"] = json!({"inline_keyboard": keys.collect::<Vec<_>>()});
        }
        let html = render(&text.markdown, Dialect::Telegram);
        if html.matches("</").count() <= MOST_ENTITIES {
            let mut styled = message.clone();
            styled["text"] = html.into();
            styled["parse_mode"] = "HTML".into();
            match self.call(method, styled).await {
                Err(Fault::Refused(why)) if why.to_lowercase().contains("entit") => {}
                outcome => return outcome,
            }
        }
        message["text"] = render(&text.markdown, Dialect::Plain).into();
        self.call(method, message).await
    }

    async fn upload(&self, method: &str, field: &'static str, to: &Address, file: &Upload) -> Outcome<String> {
        let as_form = |request: RequestBuilder, parameters: &Value| {
            let mut form = Form::new();
            for (name, value) in parameters.as_object().into_iter().flatten() {
                form = form.text(name.clone(), value.non_empty().unwrap_or_else(|| value.to_string()));
            }
            Ok(request.multipart(form.part(field, file_part(file)?)))
        };
        id_of(&self.call_with(method, destination(to, file.answers.as_deref()), as_form).await?)
    }

    async fn call(&self, method: &str, parameters: Value) -> Outcome<Value> {
        self.call_with(method, parameters, |request, parameters| Ok(request.json(parameters))).await
    }

    async fn call_with(
        &self,
        method: &str,
        mut parameters: Value,
        fill: impl Fn(RequestBuilder, &Value) -> Outcome<RequestBuilder>,
    ) -> Outcome<Value> {
        let http = self.context.transport.http()?;
        let address = format!("{}/bot{}/{method}", self.base, self.token);
        let mut answer = JsonResponse::fetch(fill(http.post(&address), &parameters)?).await?;
        // A group gets a new id when it becomes a supergroup.
        if let Some(moved) = answer.body["parameters"]["migrate_to_chat_id"].as_i64() {
            parameters["chat_id"] = moved.into();
            answer = JsonResponse::fetch(fill(http.post(&address), &parameters)?).await?;
        }
        if answer.body["ok"] == true {
            return Ok(answer.body["result"].take());
        }
        let why = answer.body["description"].text().replace(&self.token, "…");
        Err(match answer.status {
            429 => Fault::pause(answer.body["parameters"]["retry_after"].as_f64().or(answer.retry_after())),
            401 | 404 => Fault::Setup("Telegram does not know this token; copy it again from @BotFather".into()),
            409 if why.contains("webhook") => {
                Fault::Setup("this bot has a webhook; remove it with deleteWebhook, or make another bot".into())
            }
            409 => Fault::Passing("another program is polling with this token; stop it, or make another bot".into()),
            403 if why.contains("initiate") => Fault::Refused("open the bot in Telegram and press Start first".into()),
            _ => answer.fault(&why),
        })
    }
}

/// Where a message goes. In a group, whose ids are negative, it quotes what it answers.
fn destination(to: &Address, answers: Option<&str>) -> Value {
    let mut place = json!({"chat_id": id_as_json(&to.chat)});
    if let Some(topic) = &to.thread {
        place["message_thread_id"] = id_as_json(topic);
    }
    if let Some(id) = answers.and_then(|id| id.parse::<i64>().ok()).filter(|_| to.chat.starts_with('-')) {
        place["reply_parameters"] = json!({"message_id": id, "allow_sending_without_reply": true});
    }
    place
}

/// A channel may go by its @name instead.
fn id_as_json(id: &str) -> Value {
    id.parse::<i64>().map_or_else(|_| id.into(), Value::from)
}

fn id_of(message: &Value) -> Outcome<String> {
    updates::id(&message["message_id"]).ok_or_else(|| Fault::Passing("Telegram's answer holds no message id".into()))
}
