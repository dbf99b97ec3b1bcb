//! Which model is meant, and getting it into memory.

use anyhow::Result;
use habitus_config::Config;
use habitus_config::settings::ModelSettings;
use habitus_embedded::{Engine, Error, Hub, Observer, Options, Source, require_memory};
use habitus_net as net;

use super::watcher::Watcher;

/// A name, and about how much memory it takes with a small window.
type Choice = (&'static str, u64);

const PREFERRED: Choice = ("Qwen/Qwen3-4B-GGUF", 2_800_000_000);
const FALLBACK: Choice = ("HuggingFaceTB/SmolLM2-1.7B-Instruct", 1_800_000_000);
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
        named.map(Source::parse).transpose()?;
        let variable = |name: &str| match name {
            "HF_HUB_OFFLINE" if offline => Some("1".to_owned()),
            name => config.env.get(name),
        };
        let owner = config.clone();
        let proxy = settings.proxy.clone();
        let connect = move || net::client(&owner, proxy.as_deref()).map_err(|error| format!("{error:#}"));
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
        self.named.as_deref().unwrap_or(if self.has_settled() { FALLBACK.0 } else { PREFERRED.0 })
    }

    /// Once the fallback is here, a later run must not surprise its user with another download.
    fn has_settled(&self) -> bool {
        !self.is_ready(PREFERRED.0) && self.is_ready(FALLBACK.0)
    }

    fn is_ready(&self, name: &str) -> bool {
        Source::parse(name).is_ok_and(|source| source.ready(&self.hub).is_some())
    }

    pub fn load(&self, watcher: &Watcher) -> Result<Loaded, Error> {
        if let Some(name) = &self.named {
            return self.load_named(name, watcher);
        }
        let preferred = PREFERRED.0;
        let fallback = FALLBACK.0;
        if self.has_settled() {
            watcher
                .notice(&format!("Using {fallback}. For a stronger model: habitus config set model.name {preferred}"));
            return self.load_choice(FALLBACK, watcher);
        }
        match self.load_choice(PREFERRED, watcher) {
            // A second, larger download is no answer to these.
            Err(error) if !matches!(error, Error::Declined { .. } | Error::Cancelled | Error::CutOff { .. }) => {
                watcher.notice(&format!("Falling back to {fallback}: {error}."));
                self.load_choice(FALLBACK, watcher)
            }
            outcome => outcome,
        }
    }

    fn load_choice(&self, (name, memory): Choice, watcher: &Watcher) -> Result<Loaded, Error> {
        if !self.is_ready(name) {
            require_memory(name, memory, self.options.max_memory)?;
        }
        self.load_named(name, watcher)
    }

    fn load_named(&self, name: &str, watcher: &Watcher) -> Result<Loaded, Error> {
        let file = Source::parse(name)?.obtain(&self.hub, &watcher.runtime, watcher)?;
        let engine = Engine::load(name, &file, &self.options, watcher)?;
        tracing::info!(model = name, "loaded the embedded model");
        Ok(Loaded { name: name.to_owned(), engine })
    }
}

/// One line on the embedded model's state, found without the network.
pub fn describe(config: &Config) -> Result<String> {
    let configured = &config.settings.model;
    let is_embedded = configured.provider.as_deref().is_some_and(|name| name.trim().eq_ignore_ascii_case("embedded"));
    let loader = Loader::new(config, &if is_embedded { configured.clone() } else { ModelSettings::default() }, true)?;
    let name = loader.name();
    let Some(file) = Source::parse(name)?.ready(&loader.hub) else {
        if loader.named.is_none() {
            require_memory(FALLBACK.0, FALLBACK.1, loader.options.max_memory)?;
        }
        return Ok(format!("{name}, which is fetched and prepared on first use"));
    };
    let window = Engine::check(name, &file, &loader.options)?;
    Ok(format!("{name}, with a window of {window} tokens, in {}", file.display()))
}
