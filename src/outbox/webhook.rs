//! Delivery as a JSON POST.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Client;
use serde_json::{Value, json};
use url::Url;

use super::Attachment;
use super::delivery::Refusal;
use super::message::DueMessage;

const TIMEOUT: Duration = Duration::from_secs(60);

pub async fn post(client: &Client, url: &Url, message: &DueMessage) -> Result<(), Refusal> {
    let files: Vec<_> = message.files.iter().map(file_as_json).collect();
    let body = json!({
        "id": message.key, "job": message.sender, "run": message.run, "at": message.created,
        "ok": message.ok, "text": message.text, "files": files,
    });
    let request = client.post(url.clone()).header("Idempotency-Key", &message.key).timeout(TIMEOUT).json(&body);
    let response = match request.send().await {
        Ok(response) if response.status().is_success() => return Ok(()),
        Ok(response) => response,
        Err(error) => return Err(Refusal::Failed { cause: habitus_net::describe(&error), requested_wait: None }),
    };
    let seconds = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
    Err(Refusal::Failed {
        cause: format!("it answered {}", response.status()),
        requested_wait: seconds.map(Duration::from_secs),
    })
}

fn file_as_json(file: &Attachment) -> Value {
    json!({"name": file.name, "media_type": file.media_type(), "base64": BASE64_STANDARD.encode(&file.data)})
}
