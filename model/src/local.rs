//! Asking a local Ollama, llama.cpp or vLLM server what it has.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::endpoint::Endpoint;

const PROBE_WAIT: Duration = Duration::from_secs(2);
const LOAD_WAIT: Duration = Duration::from_secs(120);
const SIZE_LIMIT: usize = 4 << 20;

pub struct ServedModels {
    pub provider: &'static str,
    /// Those that can chat, the loaded ones first.
    pub models: Vec<String>,
}

/// `None` if no model server answers there.
pub async fn list_models(server: &Endpoint) -> Option<ServedModels> {
    let (listed, tags) = tokio::join!(get(server, "v1/models"), get(server, "api/tags"));
    let provider = match listed["data"][0]["owned_by"].as_str() {
        Some("llamacpp") => "llama.cpp",
        Some("vllm") => "vllm",
        _ if tags["models"].is_array() => "ollama",
        _ if listed["data"].is_array() => "llama.cpp",
        _ => return None,
    };
    let mut models = match provider {
        "ollama" => [names(&get(server, "api/ps").await["models"], "name"), names(&tags["models"], "name")].concat(),
        _ => names(&listed["data"], "id"),
    };
    let is_for_chat =
        |name: &str| !["embed", "bge-", "minilm", "rerank"].iter().any(|sign| name.to_lowercase().contains(sign));
    let mut seen = std::collections::HashSet::new();
    models.retain(|name| is_for_chat(name) && !name.ends_with("cloud"));
    models.retain(|name| seen.insert(name.clone()));
    Some(ServedModels { provider, models })
}

/// The window that the server gives this model, which is often far less than the model could take.
pub async fn window(server: &Endpoint, model: &str) -> Option<u32> {
    let entry = |list: &Value, key: &str| {
        let is_meant = |entry: &&Value| entry[key] == model || entry[key] == format!("{model}:latest");
        list.as_array()?.iter().find(is_meant).cloned()
    };
    let tokens = match server.preset.name.as_str() {
        "llama.cpp" => get(server, "props").await["default_generation_settings"]["n_ctx"].as_u64(),
        "ollama" => {
            let loaded = || async { entry(&get(server, "api/ps").await["models"], "name") };
            if loaded().await.is_none() {
                // It chooses the window as it loads the model, which the first request would have it do anyway.
                timeout(LOAD_WAIT, fetch(server, "api/generate", Some(json!({"model": model})))).await.ok()?;
            }
            loaded().await?["context_length"].as_u64()
        }
        _ => entry(&get(server, "v1/models").await["data"], "id")?["max_model_len"].as_u64(),
    };
    tokens?.try_into().ok().filter(|tokens| *tokens > 0)
}

fn names(list: &Value, key: &str) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|entry| entry[key].as_str()).map(str::to_owned).collect()
}

/// Null unless it answers. A llama.cpp server that is still loading its model is waited for.
async fn get(server: &Endpoint, path: &str) -> Value {
    let deadline = Instant::now() + LOAD_WAIT;
    while let Ok(Some((status, body))) = timeout(PROBE_WAIT, fetch(server, path, None)).await {
        if status.is_success() {
            return body;
        }
        if body["error"]["message"] != "Loading model" || Instant::now() > deadline {
            break;
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Value::Null
}

/// `path` is below the server's root, not its `/v1`.
async fn fetch(server: &Endpoint, path: &str, post: Option<Value>) -> Option<(StatusCode, Value)> {
    let method = if post.is_some() { Method::POST } else { Method::GET };
    let mut request = server.client.request(method, server.url(&format!("../{path}"))).headers(server.headers.clone());
    if let Some(body) = &post {
        request = request.json(body);
    }
    let mut response = request.send().await.ok()?;
    let mut body = Vec::new();
    while body.len() < SIZE_LIMIT
        && let Some(chunk) = response.chunk().await.ok()?
    {
        body.extend_from_slice(&chunk);
    }
    Some((response.status(), serde_json::from_slice(&body).ok()?))
}
