//! Keeping known secrets out of prompts, the journal and logs.

use std::borrow::Cow;

use crate::Env;

/// Shorter values are too likely to occur by chance.
const SHORTEST_SECRET: usize = 8;

/// The secrets that this process knows, by the name of their variable.
#[derive(Clone, Default)]
pub struct Secrets {
    known: Vec<(String, String)>,
}

impl Secrets {
    pub fn gather(env: &Env, _settings: &crate::Settings) -> Self {
        let inherited = std::env::vars_os().filter_map(|(k, v)| Some((k.into_string().ok()?, v.into_string().ok()?)));
        let mut known: Vec<_> = (env.in_file().map(|(name, value)| (name.to_owned(), value.to_owned())))
            .chain(inherited)
            .filter(|(name, value)| Self::is_secret_name(name) && value.len() >= SHORTEST_SECRET)
            .collect();
        known.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        Self { known }
    }

    pub fn is_secret_name(name: &str) -> bool {
        name.to_uppercase().split('_').any(|word| matches!(word, "KEY" | "TOKEN" | "SECRET" | "PASSWORD"))
    }

    /// The text with each known secret replaced by a placeholder that names it.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.known.iter().fold(Cow::Borrowed(text), |text, (name, value)| {
            if text.contains(value) { Cow::Owned(text.replace(value, &format!("[secret:{name}]"))) } else { text }
        })
    }
}
