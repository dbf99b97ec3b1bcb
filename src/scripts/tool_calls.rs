//! `habitus tool`: which calls a script may make, and the two that give it raw bytes in place of text for a model.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use habitus_config::Secrets;
use serde_json::{Value, json};

use super::ScriptServer;
use crate::agent::{Effect, ForScripts};
use crate::tools::call::CallKind;

const LARGEST_FILE: u64 = 200 << 20;

impl ScriptServer {
    pub(super) async fn call_tool(&mut self, name: &str, mut arguments: Value) -> Result<Vec<u8>> {
        let turn = self.open()?.turn.context.clone();
        let tool = turn.agent.tools.get(name).map(|(_, tool)| tool);
        let for_scripts = tool.map_or(ForScripts::No, |tool| tool.traits().for_scripts);
        let stays_in_folder = for_scripts == ForScripts::InFolder;
        if stays_in_folder && let Some(copy) = &self.folder_copy {
            arguments = with_folder_replaced(&arguments, &self.caller.workdir, copy)?;
        }
        let arguments = self.open()?.turn.checked(name, &arguments)?;
        let tool = tool.context("there is no such tool")?;

        match CallKind::of(name, &arguments) {
            CallKind::Download => return self.download(only_url(&arguments)?).await,
            CallKind::FileRead if let Some(path) = only_path(&arguments) => {
                let real_path = self.open()?.sandbox.readable(path)?;
                return read_whole(&self.home.config.secrets, &real_path)
                    .with_context(|| format!("cannot read {path}"));
            }
            _ => {}
        }

        let only_reads = for_scripts == ForScripts::Outside && tool.effect(&arguments) == Effect::Read;
        let is_allowed = stays_in_folder || only_reads || self.limits.outside_effects;
        if !is_allowed {
            let is_rehearsal = self.folder_copy.is_some();
            if !is_rehearsal {
                return Err(self.log.note_violation(format!("it used {name}, which was never proven")));
            }
            self.log.captured_tools.insert(name.to_owned());
            return Ok(Vec::new());
        }
        let output = tool.call(arguments, &turn).await?;
        let text = self.masked(&output.text);
        ensure!(!output.failed, "{text}");
        if !stays_in_folder {
            self.log.reads.push(text.clone());
        }
        Ok(text.into())
    }
}

/// Wherever the arguments name the folder `from`, even within a command, they name `to` instead.
fn with_folder_replaced(arguments: &Value, from: &Path, to: &Path) -> Result<Value> {
    let as_in_json = |folder: &Path| json!(folder).to_string().trim_matches('"').to_owned();
    Ok(arguments.to_string().replace(&as_in_json(from), &as_in_json(to)).parse()?)
}

fn only_url(arguments: &Value) -> Result<&str> {
    let listed = arguments["urls"].as_array().into_iter().flatten();
    let urls: Vec<_> = listed.chain([&arguments["url"]]).filter_map(Value::as_str).collect();
    let [url] = urls[..] else { bail!("in a script, give one URL at a time: the result is its download") };
    Ok(url)
}

/// The `path`, if there is no other argument.
fn only_path(arguments: &Value) -> Option<&str> {
    if arguments.as_object()?.len() == 1 { arguments["path"].as_str() } else { None }
}

fn read_whole(secrets: &Secrets, path: &Path) -> Result<Vec<u8>> {
    let file = path.metadata()?;
    ensure!(file.is_file() && file.len() <= LARGEST_FILE, "it is not a file of at most {} MB", LARGEST_FILE >> 20);
    Ok(match String::from_utf8(std::fs::read(path)?) {
        Ok(text) => secrets.mask(&text).into_owned().into_bytes(),
        Err(binary) => binary.into_bytes(),
    })
}
