//! Which model is meant, and getting it into memory.

use anyhow::Result;
use habitus_config::Config;
use habitus_config::settings::ModelSettings;
use habitus_embedded::{Engine, Error, Hub, Observer, Options, Source, require_memory};
use habitus_net as net;

use super::observer::ListenerObserver;
use crate::presets;

/// A model that is used when the settings name none.
struct DefaultModel {
    name: &'static str,
    /// About how many bytes of memory it takes with a small window.
    memory: u64,
}

const PREFERRED: DefaultModel = DefaultModel { name: "Qwen/Qwen3-4B-GGUF", memory: 2_800_000_000 };
const FALLBACK: DefaultModel = DefaultModel { name: "HuggingFaceTB/SmolLM2-1.7B-Instruct", memory: 1_800_000_000 };
const WINDOW: u32 = 8192;

pub struct Loader {
    hub: Hub,
    /// `None` leaves the choice to us.
    named: Option<String>,
    pub options: Options,
}

pub struct Loaded {
    pub name: String,
    pub engine: Engine,
}

impl Loader {
    /// Contacts nobody, and opens no model.
    pub fn new(config: &Config, settings: &ModelSettings, offline: bool) -> Result<Self> {
        let named = settings.name.as_deref().map(str::trim).filter(|name| !name.is_empty());
        if let Some(name) = named {
            Source::parse(name)?;
        }
        let variable = |name: &str| match name {
            "HF_HUB_OFFLINE" if offline => Some("1".to_owned()),
            name => config.env.get(name),
        };
        let client_config = config.clone();
        let proxy = settings.proxy.clone();
        let connect = move || net::client(&client_config, proxy.as_deref()).map_err(|error| format!("{error:#}"));
        let limits = &config.settings.embedded;
        Ok(Self {
            hub: Hub::new(&variable, &config.paths.cache().join("models"), Box::new(connect)),
            named: named.map(str::to_owned),
            options: Options {
                window: settings.context_length.map_or(WINDOW, u32::from) as usize,
                max_memory: limits.max_memory_mb.map(|megabytes| u64::from(megabytes.get()) * 1_000_000),
                threads: limits.threads.map(|threads| threads.get().into()),
                prefixes: config.paths.cache().join("prompts"),
            },
        })
    }

    /// The model that `load` tries first.
    pub fn name(&self) -> &str {
        self.named.as_deref().unwrap_or(if self.has_only_the_fallback() { FALLBACK.name } else { PREFERRED.name })
    }

    /// Once the fallback is here, a later run must not surprise its user with another download.
    fn has_only_the_fallback(&self) -> bool {
        !self.is_ready(PREFERRED.name) && self.is_ready(FALLBACK.name)
    }

    fn is_ready(&self, name: &str) -> bool {
        Source::parse(name).is_ok_and(|source| source.ready(&self.hub).is_some())
    }

    pub fn load(&self, observer: &ListenerObserver) -> Result<Loaded, Error> {
        if let Some(name) = &self.named {
            return self.load_named(name, observer);
        }
        let preferred = PREFERRED.name;
        let fallback = FALLBACK.name;
        if self.has_only_the_fallback() {
            observer
                .notice(&format!("Using {fallback}. For a stronger model: habitus config set model.name {preferred}"));
            return self.load_default(FALLBACK, observer);
        }
        match self.load_default(PREFERRED, observer) {
            // A second, larger download is no answer to these.
            Err(error) if !matches!(error, Error::Declined { .. } | Error::Cancelled | Error::CutOff { .. }) => {
                observer.notice(&format!("Falling back to {fallback}: {error}."));
                self.load_default(FALLBACK, observer)
            }
            outcome => outcome,
        }
    }

    fn load_default(
        &self,
        DefaultModel { name, memory }: DefaultModel,
        observer: &ListenerObserver,
    ) -> Result<Loaded, Error> {
        if !self.is_ready(name) {
            require_memory(name, memory, self.options.max_memory)?;
        }
        self.load_named(name, observer)
    }

    fn load_named(&self, name: &str, observer: &ListenerObserver) -> Result<Loaded, Error> {
        let file = Source::parse(name)?.obtain(&self.hub, &observer.runtime, observer)?;
        let engine = Engine::load(name, &file, &self.options, observer)?;
        tracing::info!(model = name, "loaded the embedded model");
        Ok(Loaded { name: name.to_owned(), engine })
    }
}

/// One line on the embedded model's state, found without the network.
pub fn describe(config: &Config) -> Result<String> {
    let configured = &config.settings.model;
    let is_embedded = configured.provider.as_deref().is_some_and(presets::is_embedded);
    let settings = if is_embedded { configured.clone() } else { ModelSettings::default() };
    let offline = true;
    let loader = Loader::new(config, &settings, offline)?;
    let name = loader.name();
    let Some(file) = Source::parse(name)?.ready(&loader.hub) else {
        if loader.named.is_none() {
            require_memory(FALLBACK.name, FALLBACK.memory, loader.options.max_memory)?;
        }
        return Ok(format!("{name}, which is fetched and prepared on first use"));
    };
    let window = Engine::check(name, &file, &loader.options)?;
    Ok(format!("{name}, with a window of {window} tokens, in {}", file.display()))
}
