//! Delivery as a JSON POST.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Client;
use serde_json::json;
use url::Url;

use super::courier::{Parcel, Refusal};

const TIMEOUT: Duration = Duration::from_secs(60);

pub async fn post(client: &Client, url: &Url, parcel: &Parcel) -> Result<(), Refusal> {
    let files: Vec<_> = (parcel.files.iter())
        .map(|file| json!({"name": file.name, "media_type": file.media_type(), "base64": BASE64_STANDARD.encode(&file.data)}))
        .collect();
    let body = json!({
        "id": parcel.key, "job": parcel.sender, "run": parcel.run, "at": parcel.created,
        "ok": parcel.ok, "text": parcel.text, "files": files,
    });
    let request = client.post(url.clone()).header("Idempotency-Key", &parcel.key).timeout(TIMEOUT).json(&body);
    let response = request.send().await.map_err(|error| Refusal::Failed(habitus_net::describe(&error), None))?;
    if response.status().is_success() {
        return Ok(());
    }
    let seconds = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
    Err(Refusal::Failed(format!("it answered {}", response.status()), seconds.map(Duration::from_secs)))
}
