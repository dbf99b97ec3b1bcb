//! Whoever follows a call while it runs.

use async_trait::async_trait;

#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    /// More of what the model is saying.
    Text(String),
    Reasoning(String),
    /// The text so far was not a whole reply, and does not count.
    Discard,
    /// Something the person should know, such as a retry.
    Notice(String),
    /// A long task such as a download. Each replaces the one before.
    Progress {
        label: String,
        done: u64,
        total: u64,
    },
}

#[async_trait]
pub trait Listener: Send + Sync {
    fn update(&self, update: Update);

    /// Asks a question of yes or no. `None` if nobody is there to answer.
    async fn confirm(&self, _question: String) -> Option<bool> {
        None
    }
}

/// For a call that nobody follows.
pub struct NoListener;

impl Listener for NoListener {
    fn update(&self, _update: Update) {}
}
