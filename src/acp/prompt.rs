//! An editor's prompt, as a message.

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use habitus_memory::Image;
use url::Url;

use crate::agent::image;
use crate::protocol::Input;

/// A mention stays where it was in the sentence. What it holds is outside text, like piped input.
pub fn read(blocks: Vec<ContentBlock>) -> Result<Input> {
    let mut input = Input::default();
    let mut after_text = false;
    for block in blocks {
        let is_text = matches!(block, ContentBlock::Text(_));
        let words = match block {
            ContentBlock::Text(block) => block.text,
            ContentBlock::ResourceLink(link) => name_of(&link.uri),
            ContentBlock::Image(block) => {
                input.images.push(decode(&block.data).context("cannot use an image")?);
                continue;
            }
            ContentBlock::Resource(embedded) => attach(embedded.resource, &mut input)?,
            _ => bail!("a prompt can hold text, images and files, but not audio"),
        };
        if input.text.ends_with(|c: char| !c.is_whitespace()) && words.starts_with(|c: char| !c.is_whitespace()) {
            input.text.push(if is_text && after_text { '\n' } else { ' ' });
        }
        input.text += &words;
        after_text = is_text;
    }
    input.text = input.text.trim().to_owned();
    ensure!(!input.text.is_empty() || !input.images.is_empty(), "the prompt is empty");
    Ok(input)
}

/// Adds what a resource holds, and gives its name.
fn attach(resource: EmbeddedResourceResource, input: &mut Input) -> Result<String> {
    Ok(match resource {
        EmbeddedResourceResource::TextResourceContents(file) => {
            let name = name_of(&file.uri);
            input.context += &format!("{name}:\n{}\n\n", file.text.trim_end());
            name
        }
        // Any other file is only named, for the tools to open.
        EmbeddedResourceResource::BlobResourceContents(file) => {
            input.images.extend(decode(&file.blob).ok());
            name_of(&file.uri)
        }
        _ => bail!("a resource in the prompt is of an unknown kind"),
    })
}

fn decode(base64: &str) -> Result<Image> {
    image::from_bytes(&BASE64_STANDARD.decode(base64.trim()).context("it is not base64")?)
}

/// A file's path, as the tools take it, with any lines that were selected.
fn name_of(uri: &str) -> String {
    let as_path = || {
        let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?;
        let lines = url.fragment().map(|lines| format!(" ({lines})")).unwrap_or_default();
        Some(format!("{}{lines}", url.to_file_path().ok()?.display()))
    };
    as_path().unwrap_or_else(|| uri.to_owned())
}
