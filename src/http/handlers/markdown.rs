//! Markdown, parsed for the dashboard.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::http::extract::Json;
use crate::http::failure::{Failure, Result};
use crate::http::markdown;

const MOST_BYTES: usize = 2_000_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Texts {
    /// Markdown, with formulas in LaTeX
    texts: Vec<String>,
}

pub async fn render(Json(Texts { texts }): Json<Texts>) -> Result<Json<Vec<Vec<Value>>>> {
    // Each text counts for a byte more, so that there cannot be any number of empty ones.
    let bytes: usize = texts.iter().map(|text| text.len() + 1).sum();
    if bytes > MOST_BYTES {
        return Err(Failure::bad_request(format!("`texts` hold at most {MOST_BYTES} bytes in all")));
    }
    Ok(Json(markdown::trees(&texts)?))
}
