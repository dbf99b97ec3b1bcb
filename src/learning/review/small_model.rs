//! The review on a small model, which only fills in a short form. The skill is written here, from the steps that ran.

use anyhow::{Context, Result};
use habitus_config::clip;
use habitus_config::template::fill;
use habitus_memory::facts::{Edit, Target};
use habitus_skills::format::{MAIN_FILE, slug};
use habitus_skills::{Author, Document};
use habitus_store::blocking;
use serde::Deserialize;
use serde_json::json;

use super::{Cause, memory_news};
use crate::agent::{Meter, Question};
use crate::learning::draft::{Attribution, Draft};
use crate::learning::gate::Verdict;
use crate::learning::triggers::Trigger;
use crate::learning::work::{Evidence, Step, Work};
use crate::learning::{Curator, wording};
use crate::tools::memory;

const MOST_STEPS: usize = 8;
const LONGEST_ANSWER: u32 = 160;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Form {
    fact: String,
    reusable: bool,
    name: String,
    when: String,
}

/// Gives the news for the person.
pub async fn review(curator: &Curator, meter: &Meter, evidence: &Evidence, cause: Cause<'_>) -> Result<Vec<String>> {
    let home = &curator.home;
    let facts = memory::facts(home);
    let work = evidence.work();
    let used_a_skill = curator.library.ledger().of_turn(work.turn)?.iter().any(|entry| entry.skill.is_some());
    let may_hold_skill = !matches!(cause.trigger, Trigger::Remember | Trigger::CheckFailed)
        && work.actions().any(|step| !step.failed)
        && !used_a_skill;
    let may_hold_fact = !matches!(cause.trigger, Trigger::ManyCalls | Trigger::ErrorOvercome | Trigger::CheckFailed)
        && memory_news(&facts, cause.turn)?.is_empty();
    if !may_hold_skill && !may_hold_fact {
        return Ok(Vec::new());
    }
    let said = format!("{}\n{}", clip::tail(&evidence.said(), 600), clip::line(cause.note, 200));
    let form = ask(meter, &said, work).await?;
    let mut news = Vec::new();
    if may_hold_fact && is_grounded(&form.fact, &said) {
        let edits = vec![Edit::Add { target: Target::User, text: form.fact.clone() }];
        blocking(|| memory::write_for(home, &evidence.session, Some(cause.turn), evidence.saw_outside_text, edits))?;
        news.extend(memory_news(&facts, cause.turn)?);
    }
    let name = slug(&form.name);
    if may_hold_skill && form.reusable && !name.is_empty() && curator.library.get(&name)?.is_none() {
        let mut draft = Draft { name: name.clone(), ..Draft::default() };
        draft.write(MAIN_FILE, write_skill(name, &form, work).render());
        let attribution =
            Attribution { author: Author::Review, reason: cause.trigger.describe().into(), source: evidence.source() };
        let verdict = curator.gate(&draft, Some(evidence), &attribution).await?;
        match verdict {
            Verdict::Unchanged => {}
            Verdict::Refused { .. } if cause.trigger != Trigger::Asked => tracing::info!("{verdict}"),
            _ => news.push(verdict.to_string()),
        }
    }
    Ok(news)
}

async fn ask(meter: &Meter, said: &str, work: &Work) -> Result<Form> {
    let steps: Vec<_> = work.citations().iter().take(MOST_STEPS).map(|step| clip::line(step, 80)).collect();
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "required": ["fact", "reusable", "name", "when"],
        "properties": {
            "fact": {"type": "string", "maxLength": 160},
            "reusable": {"type": "boolean"},
            "name": {"type": "string", "maxLength": 40},
            "when": {"type": "string", "maxLength": 160},
        },
    });
    let question = Question {
        purpose: "review",
        instructions: &wording("form", &[]),
        text: &format!("User: {}\n{}", said.trim(), steps.join("\n")),
        schema: Some(&schema),
        max_output: Some(LONGEST_ANSWER),
        turn: None,
    };
    let answer = meter.ask(question).await?;
    let object = json_object_in(&answer).unwrap_or_default();
    serde_json::from_str(object).context("the model did not fill in the review's form")
}

fn json_object_in(answer: &str) -> Option<&str> {
    answer.get(answer.find('{')?..=answer.rfind('}')?)
}

/// A small model invents things, so most of a fact must be the person's own words.
fn is_grounded(fact: &str, said: &str) -> bool {
    let fact = fact.to_lowercase();
    let said = said.to_lowercase();
    let mut parts = Vec::new();
    for word in fact.split(|c: char| !c.is_alphanumeric()) {
        if !word.is_ascii() {
            // It may be a whole clause of a language that is written without spaces.
            parts.extend(word.chars().map(String::from));
        } else if word.len() > 3 || word.contains(char::is_numeric) {
            parts.push(word.to_owned());
        }
    }
    parts.retain(|part| part != "user");
    let found = parts.iter().filter(|part| said.contains(*part)).count();
    2 * found > parts.len()
}

fn write_skill(name: String, form: &Form, work: &Work) -> Document {
    let mut worked: Vec<_> = work.actions().filter(|step| !step.failed).map(as_instruction).collect();
    worked.dedup();
    let steps: Vec<_> = worked.iter().zip(1..).map(|(step, number)| format!("{number}. {step}")).collect();
    let failed = work.actions().filter(|step| step.failed).take(MOST_STEPS);
    let pitfalls: Vec<_> = failed.map(|step| format!("- `{}` failed.", clip::line(step.subject(), 200))).collect();
    let pitfalls = if pitfalls.is_empty() { "None were met.".to_owned() } else { pitfalls.join("\n") };
    let when = clip::line(&form.when, 200);
    let description = if when.to_lowercase().starts_with("use ") { when } else { format!("Use when: {when}") };
    let values = [("goal", &*description), ("steps", &*steps.join("\n")), ("pitfalls", &*pitfalls)];
    let body = fill(include_str!("../prompts/form_skill.md"), &values);
    Document { name, description, body, ..Document::default() }
}

fn as_instruction(step: &Step) -> String {
    match step.command() {
        Some(command) if command.contains(['\n', '`']) => format!("Run:\n```sh\n{command}\n```"),
        Some(command) => format!("Run `{command}`"),
        None => format!("Call `{}` on `{}`", step.tool, clip::line(step.subject(), 200)),
    }
}
