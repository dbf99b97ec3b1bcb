//! The outer loop.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default)]
pub struct LearningSettings {
    pub enabled: bool,
}

impl Default for LearningSettings {
    fn default() -> Self {
        Self { enabled: true }
    }
}
