//! What an MCP tool returned, in a form that a model can read.

use base64::prelude::{BASE64_STANDARD, Engine};
use habitus_memory::Image;
use serde_json::Value;

use crate::agent::image;

const MOST_IMAGES: usize = 4;

#[derive(Debug, Default)]
pub struct Reply {
    /// The text blocks; if there are none, the structured result as JSON.
    pub text: String,
    pub images: Vec<Image>,
    /// The tool ran, and says that it failed.
    pub failed: bool,
}

impl Reply {
    pub(super) fn from_result(result: &Value) -> Self {
        let mut reply = Self { failed: result["isError"] == true, ..Self::default() };
        let blocks = result["content"].as_array().map(Vec::as_slice).unwrap_or_default();
        let mut parts: Vec<String> = blocks.iter().map(|block| reply.take_block(block)).collect();
        if !blocks.iter().any(|block| block["type"] == "text") && !result["structuredContent"].is_null() {
            parts.push(result["structuredContent"].to_string());
        }
        Self { text: parts.join("\n"), ..reply }
    }

    fn take_block(&mut self, block: &Value) -> String {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        match block["type"].as_str().unwrap_or_default() {
            "text" => text(&block["text"]),
            "image" if self.images.len() < MOST_IMAGES => {
                let bytes = BASE64_STANDARD.decode(text(&block["data"])).map_err(anyhow::Error::from);
                match bytes.and_then(|bytes| image::from_bytes(&bytes)) {
                    Ok(image) => {
                        self.images.push(image);
                        "[image]".to_owned()
                    }
                    Err(error) => format!("[image left out: {error}]"),
                }
            }
            "resource" => {
                let resource = &block["resource"];
                let content = resource["text"].as_str().unwrap_or("[binary content left out]");
                format!("[resource {}]\n{content}", text(&resource["uri"]))
            }
            "resource_link" => format!("[{}]({})", text(&block["name"]), text(&block["uri"])),
            other => format!("[{other} left out]"),
        }
    }
}
