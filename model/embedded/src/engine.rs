//! A loaded model, and what it remembers between requests.

use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::chat::check_cancelled;
use crate::format::{Format, Rendered};
use crate::gguf::Gguf;
use crate::network::{KvCache, Network, Shape};
use crate::prefixes::{self, PrefixCache};
use crate::vocabulary::{Token, Vocabulary};
use crate::writer::Writer;
use crate::{Chat, Error, Observer, Reply, Result, Stage, Usage, memory};

/// Tokens read at once. More would be faster still, but take more memory.
const BATCH: usize = 512;
/// A request must leave room for at least this long a reply.
const MIN_REPLY: usize = 32;

#[derive(Clone, Debug)]
pub struct Options {
    /// The most tokens of context, which the model or the machine's memory may lower.
    pub window: usize,
    pub max_memory: Option<u64>,
    pub threads: Option<usize>,
    /// Where stable prompts are kept once read.
    pub prefixes: PathBuf,
}

/// Sizes of a context window, in tokens.
struct Windows {
    wanted: usize,
    /// As much of that as there is memory for.
    fitting: usize,
}

impl Options {
    fn windows(&self, name: &str, file: &Gguf, shape: &Shape) -> Result<Windows> {
        let wanted = self.window.min(shape.window);
        let fitting = memory::fit_window(name, file.size(), shape.bytes_per_token(), wanted, self.max_memory)?;
        Ok(Windows { wanted, fitting })
    }
}

pub struct Engine {
    pub(crate) format: Format,
    pub(crate) vocabulary: Vocabulary,
    network: Network,
    kv_cache: KvCache,
    /// For the token after all of `kv_cache`, or empty.
    scores: Vec<f32>,
    prefixes: PrefixCache,
    window: usize,
}

impl Engine {
    /// The window that the model would get, judged from its header alone.
    pub fn check(name: &str, path: &Path, options: &Options) -> Result<usize> {
        let file = Gguf::open(path)?;
        let shape = Shape::read(&file)?;
        Ok(options.windows(name, &file, &shape)?.fitting)
    }

    /// `name` is for messages.
    pub fn load(name: &str, path: &Path, options: &Options, observer: &dyn Observer) -> Result<Self> {
        let file = Gguf::open(path)?;
        let shape = Shape::read(&file)?;
        let Windows { wanted, fitting: window } = options.windows(name, &file, &shape)?;
        if window < wanted {
            observer.notice(&format!("Memory is short, so {name} gets a window of {window} tokens, not {wanted}."));
        }
        let vocabulary = Vocabulary::load(&file)?;
        Ok(Self {
            format: Format::detect(&file, &vocabulary)?,
            network: Network::load(&file, shape, vocabulary.len(), options.threads)?,
            vocabulary,
            kv_cache: KvCache::new(&shape, window),
            scores: Vec::new(),
            prefixes: PrefixCache::new(&options.prefixes, path)?,
            window,
        })
    }

    /// The model can write a call, but was never taught to work with tools step by step.
    pub fn needs_coaching(&self) -> bool {
        self.format == Format::Smol
    }

    pub fn reply(&mut self, chat: &Chat, observer: &dyn Observer) -> Result<Reply> {
        let started = Instant::now();
        let Rendered { tokens, stable } = self.format.render(&self.vocabulary, chat)?;
        let input = tokens.len();
        if input + MIN_REPLY > self.window {
            return Err(Error::Overflow { tokens: input, window: self.window });
        }
        let cached = self.read_request(&tokens, stable, observer)?;
        let reading = started.elapsed();

        let room = chat.max_tokens.unwrap_or(usize::MAX).min(self.window - input);
        let mut reply = Writer::new(self, tokens, room, observer).write(chat)?;
        reply.usage = Usage { input, cached, reading, writing: started.elapsed() - reading, ..reply.usage };
        Ok(reply)
    }

    /// Returns how many of `tokens` did not need reading.
    fn read_request(&mut self, tokens: &[Token], stable: usize, observer: &dyn Observer) -> Result<usize> {
        self.scores.clear();
        let prefix = &tokens[..stable];
        let worth_keeping = stable >= prefixes::MIN_TOKENS && self.kv_cache.shared_prefix(prefix) < stable;
        let must_save = worth_keeping && !self.prefixes.restore(&mut self.kv_cache, prefix);
        let cached = self.kv_cache.shared_prefix(tokens).min(tokens.len() - 1);
        let report =
            |read: usize| observer.progress(Stage::Reading, (read - cached) as u64, (tokens.len() - cached) as u64);
        if must_save {
            self.read(prefix, observer, &report)?;
            if let Err(cause) = self.prefixes.save(&self.kv_cache) {
                observer.notice(&format!("The prompt could not be cached, so the next run will be slow too: {cause}"));
            }
        }
        self.read(tokens, observer, &report)?;
        report(tokens.len());
        Ok(cached)
    }

    /// Scores every token as the one after `tokens`, reading only what differs from the last call.
    pub(crate) fn score(&mut self, tokens: &[Token], observer: &dyn Observer) -> Result<(&[f32], &Vocabulary)> {
        if self.scores.is_empty() || self.kv_cache.tokens != tokens {
            self.read(tokens, observer, &|_| ())?;
        }
        Ok((&self.scores, &self.vocabulary))
    }

    fn read(&mut self, tokens: &[Token], observer: &dyn Observer, report: &dyn Fn(usize)) -> Result<()> {
        self.scores.clear();
        let kept = self.kv_cache.shared_prefix(tokens).min(tokens.len() - 1);
        self.kv_cache.truncate(kept);
        let unread = &tokens[kept..];
        let layers = self.network.shape.layers;
        let mut scores = Vec::new();
        let batches = unread.len().div_ceil(BATCH);
        for batch in unread.chunks(unread.len().div_ceil(batches)) {
            let start = self.kv_cache.tokens.len();
            scores = self.network.read(&mut self.kv_cache, batch, |layer| {
                report(start + batch.len() * layer / layers);
                check_cancelled(observer)
            })?;
        }
        self.scores = scores;
        Ok(())
    }
}
