//! Which settings a purpose, a fallback or a typed choice comes to.

use habitus_config::Settings;
use habitus_config::settings::ModelSettings;

use super::presets::{self, CUSTOM, EMBEDDED};

/// The provider under its usual name. `None` if the settings say nothing of where the model is.
pub fn provider(settings: &ModelSettings) -> Option<&str> {
    match settings.provider.as_deref().filter(|name| !name.trim().is_empty()) {
        Some(name) => Some(known(name).unwrap_or(name)),
        None => settings.base_url.as_ref().map(|_| CUSTOM),
    }
}

fn known(provider: &str) -> Option<&'static str> {
    if presets::is_embedded(provider) {
        Some(EMBEDDED)
    } else {
        presets::find(provider).map(|preset| preset.name.as_str())
    }
}

/// An entry that names no other server uses that of `main`, and whichever of its settings it leaves out.
pub fn beside(entry: &ModelSettings, main: &ModelSettings) -> ModelSettings {
    let own = entry.clone();
    let main = main.clone();
    if own.base_url.is_some() || provider(entry).is_some_and(|own| Some(own) != provider(&main)) {
        return own;
    }
    let is_same_model = own.name.is_none() || own.name == main.name;
    ModelSettings {
        provider: main.provider,
        name: own.name.or(main.name),
        base_url: main.base_url,
        api: own.api.or(main.api),
        api_key_env: own.api_key_env.or(main.api_key_env),
        context_length: own.context_length.or(main.context_length),
        max_output: own.max_output.or(main.max_output),
        // Another model may not think at all, and would reject it.
        reasoning: own.reasoning.or(main.reasoning.filter(|_| is_same_model)),
        proxy: own.proxy.or(main.proxy),
        headers: main.headers.into_iter().chain(own.headers).collect(),
        extra_body: main.extra_body.into_iter().chain(own.extra_body).collect(),
    }
}

/// `NAME`, `PROVIDER:NAME` or `PROVIDER`, with the settings of the configured entry that it best matches.
pub fn typed(choice: &str, all: &Settings) -> ModelSettings {
    let choice = choice.trim();
    let (first, rest) = choice.split_once(':').unwrap_or((choice, ""));
    // To Ollama, `mistral` and `mistral:7b` are models.
    let is_tag = matches!(rest, "" | "latest" | "instruct") || rest.starts_with(|c: char| c.is_ascii_digit());
    let is_local_name = is_tag && !choice.ends_with(':') && provider(&all.model) == Some("ollama");
    let named =
        known(first).filter(|name| !is_local_name || presets::find(name).is_none_or(|preset| preset.keys.is_empty()));
    let name =
        Some(if named.is_some() { rest.trim() } else { choice }).filter(|name| !name.is_empty()).map(str::to_owned);
    let entries = || std::iter::once(&all.model).chain(&all.fallback).chain(all.purposes.values());
    let at_provider =
        |entry: &&ModelSettings| named.is_none_or(|named| provider(entry).or(provider(&all.model)) == Some(named));
    let wanted = ModelSettings { provider: named.map(str::to_owned), name, ..ModelSettings::default() };
    match entries().filter(at_provider).find(|entry| entry.name == wanted.name && wanted.name.is_some()) {
        Some(entry) => entry.clone(),
        None => match entries().find(at_provider).filter(|_| named.is_some()) {
            Some(entry) => beside(&wanted, entry),
            None => wanted,
        },
    }
}

/// The fallbacks and the purposes' models, each under its key in the settings.
pub fn other_models(all: &Settings) -> Vec<(String, ModelSettings)> {
    let fallbacks = all.fallback.iter().enumerate().map(|(at, entry)| (format!("fallback.{at}"), entry));
    let purposes = all.purposes.iter().map(|(purpose, entry)| (format!("purposes.{purpose}"), entry));
    fallbacks.chain(purposes).map(|(key, entry)| (key, beside(entry, &all.model))).collect()
}
