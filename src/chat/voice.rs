//! Voice notes as text, through an OpenAI-compatible `/audio/transcriptions`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use habitus_config::{Config, clip};
use habitus_gateways::RemoteFile;
use habitus_net::{self as net, Proxies};
use reqwest::multipart::{Form, Part};
use serde_json::Value;

const USUAL_MODEL: &str = "whisper-1";
const TIMEOUT: Duration = Duration::from_secs(180);
const LARGEST_ANSWER: usize = 1 << 20;

pub fn is_set_up(config: &Config) -> bool {
    config.settings.transcription.base_url.is_some()
}

pub async fn transcribe(config: &Config, file: &RemoteFile, audio: Vec<u8>) -> Result<String> {
    let settings = &config.settings.transcription;
    let base = settings.base_url.as_deref().unwrap_or_default().trim().trim_end_matches('/');
    let url = net::parse_address(&format!("{base}/audio/transcriptions"));
    let url = url.context("transcription.base_url is not an address")?;
    let client = net::client_for(&url, Proxies::new(config, settings.proxy.as_deref())?.for_url(&url))?;
    let name = format!("voice.{}", extension(file, &audio));
    let mut form = Form::new().text("model", settings.model.clone().unwrap_or_else(|| USUAL_MODEL.to_owned()));
    if let Some(language) = &settings.language {
        form = form.text("language", language.clone());
    }
    let mut request =
        client.post(url).timeout(TIMEOUT).multipart(form.part("file", Part::bytes(audio).file_name(name)));
    if let Some(variable) = &settings.api_key_env {
        request = request.bearer_auth(config.env.get(variable).with_context(|| format!("{variable} is not set"))?);
    }
    let failed = |error: reqwest::Error| anyhow!(net::describe(&error));
    let mut response = request.send().await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend(chunk);
        ensure!(body.len() <= LARGEST_ANSWER, "the server's answer is over {} MB", LARGEST_ANSWER >> 20);
    }
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    let detail = clip::line(answer["error"]["message"].as_str().unwrap_or_default(), 200);
    ensure!(response.status().is_success(), "the server answered {} {detail}", response.status());
    let text = answer["text"].as_str().context("the server's answer holds no text")?.trim();
    ensure!(!text.is_empty(), "no words were heard in it");
    Ok(text.to_owned())
}

/// Servers go by the extension, which platforms leave out or spell in their own way.
fn extension<'a>(file: &'a RemoteFile, audio: &[u8]) -> &'a str {
    let named = file.name.rsplit_once('.').map(|(_, extension)| extension);
    match audio {
        [b'O', b'g', b'g', b'S', ..] => "ogg",
        [b'R', b'I', b'F', b'F', ..] => "wav",
        [b'I', b'D', b'3', ..] => "mp3",
        [0x1A, 0x45, 0xDF, 0xA3, ..] => "webm",
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => "m4a",
        _ => named.filter(|it| it.len() <= 5 && it.bytes().all(|byte| byte.is_ascii_alphanumeric())).unwrap_or("ogg"),
    }
}
