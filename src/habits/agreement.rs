//! Whether a script did what the agent did. Code compares what it can, a model the rest, and doubt is disagreement.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use habitus_config::clip;
use serde_json::json;

use super::conduct::Conduct;
use super::product::Product;
use super::{figures, images, wording};
use crate::scripts::{Desk, Log, json_in};

/// Past this, texts that differ are not worth a judge's reading.
const LONGEST_JUDGED: usize = 12_000;

/// Texts whose figures match and whose words differ, as `(what, the agent's, the script's)`.
pub type Unsettled = Vec<(String, String, String)>;

/// The files that count as results: those that the skill declares, and any that the agent did not write as a means.
pub fn outputs(agent: &Product, declared: &[String], conduct: &Conduct, prompt: &str) -> BTreeSet<PathBuf> {
    let is_named = |path: &Path| {
        path.file_name()
            .is_some_and(|name| [prompt, &agent.all_text()].iter().any(|text| text.contains(&*name.to_string_lossy())))
    };
    let is_attached = |path: &Path| agent.attachments.iter().any(|file| path.ends_with(&file.name));
    let is_declared = |path: &Path| {
        declared
            .iter()
            .any(|pattern| globset::Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(path)))
    };
    let counts =
        |path: &&PathBuf| is_declared(path) || (!is_attached(path) && (is_named(path) || !conduct.is_scratch(path)));
    agent.written.iter().filter(counts).cloned().collect()
}

/// Everything that code can settle. The error says how they differ.
pub fn compare(
    agent: &Product,
    script: &Product,
    outputs: &BTreeSet<PathBuf>,
    before: &Path,
    log: &Log,
) -> Result<Unsettled> {
    let spoke = |product: &Product| if product.silent { "stayed silent" } else { "had something to say" };
    ensure!(agent.silent == script.silent, "the agent {}, but the script {}", spoke(agent), spoke(script));
    let sent = |product: &Product| {
        let each = product.messages.iter().map(|it| format!("a message with {} files to {}", it.files, it.to));
        each.reduce(|all, next| format!("{all}, {next}")).unwrap_or_else(|| "no message".to_owned())
    };
    let shape = |product: &Product| product.messages.iter().map(|it| (it.to.clone(), it.files)).collect::<Vec<_>>();
    ensure!(
        shape(agent) == shape(script),
        "besides the answer, which is delivered, the agent sent {}, and the script {}",
        sent(agent),
        sent(script)
    );
    let attached = script.attachments.len();
    let wanted = agent.attachments.len();
    ensure!(attached == wanted, "the agent attached {wanted} files, and the script {attached}");
    if let Some(path) = agent.removed.symmetric_difference(&script.removed).next() {
        bail!("only one of them removed {}", path.display());
    }
    let overwritten = script
        .written
        .difference(&agent.written)
        .find(|path| before.join(path).exists() && script.file(path).ok() != agent.file(path).ok());
    if let Some(path) = overwritten {
        bail!("the script changed {}, which the agent left alone", path.display());
    }

    let mut unsettled = Vec::new();
    let mut texts = |what: &str, ours: &str, theirs: &str| {
        if figures::squeezed(ours) != figures::squeezed(theirs) {
            if let Some(conflict) = figures::conflict(ours, theirs, &log.asks) {
                bail!("in {what}, {conflict}");
            }
            ensure!(
                ours.len().max(theirs.len()) <= LONGEST_JUDGED,
                "{what} differs, and is too long to judge; make it the same"
            );
            unsettled.push((what.to_owned(), ours.to_owned(), theirs.to_owned()));
        }
        Ok(())
    };
    texts("the answer", &agent.text, &script.text)?;
    for (ours, theirs) in agent.messages.iter().zip(&script.messages) {
        texts(&format!("the message to {}", ours.to), &ours.text, &theirs.text)?;
    }
    if let (Some(ours), Some(theirs)) = (&agent.state, &script.state) {
        texts("the carry-over", ours, theirs)?;
    }
    let mut files: Vec<_> = agent
        .attachments
        .iter()
        .zip(&script.attachments)
        .map(|(ours, theirs)| (ours.name.clone(), ours.data.clone(), theirs.data.clone()))
        .collect();
    for path in outputs {
        ensure!(script.written.contains(path), "the agent wrote {}, and the script did not", path.display());
        files.push((path.display().to_string(), agent.file(path)?, script.file(path)?));
    }
    let has_data =
        !figures::of(&agent.all_text()).is_empty() || files.iter().any(|(_, ours, _)| !images::is_image(ours));
    for (name, ours, theirs) in files.iter().filter(|(_, ours, theirs)| ours != theirs) {
        match (str::from_utf8(ours), str::from_utf8(theirs)) {
            // Two drawings of the same figures seldom have the same pixels. So the figures beside them must agree,
            // and promotion asks that the script's image changes when the agent's does.
            _ if images::is_image(ours) => {
                ensure!(images::is_image(theirs), "the script's {name} is not an image");
                ensure!(
                    has_data || images::content(ours) == images::content(theirs),
                    "{name} differs, and no figures show what it is drawn from"
                );
            }
            (Ok(ours), Ok(theirs)) => texts(name, ours, theirs)?,
            _ => bail!("{name} differs"),
        }
    }
    Ok(unsettled)
}

/// Gives how the texts differ in meaning, if they do or if that is unclear.
pub async fn judge(desk: &mut Desk, prompt: &str, unsettled: &Unsettled) -> Result<Option<String>> {
    let pairs = unsettled
        .iter()
        .map(|(what, agent, script)| wording("pair", &[("what", what), ("agent", agent), ("script", script)]));
    let text = wording(
        "to judge",
        &[("prompt", clip::head(prompt, 4_000)), ("pairs", &pairs.collect::<Vec<_>>().join("\n\n"))],
    );
    let properties = json!({"reason": {"type": "string"}, "equivalent": {"type": "boolean"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["reason", "equivalent"], "additionalProperties": false});
    let answer = desk.consult("judge", include_str!("prompts/judge.md"), &text, Some(&schema)).await?;
    let verdict = json_in(&answer).unwrap_or_default();
    let reason = clip::line(verdict["reason"].as_str().unwrap_or("the judge gave no clear verdict"), 300);
    Ok((verdict["equivalent"] != true).then(|| format!("the wording differs in meaning: {reason}")))
}
