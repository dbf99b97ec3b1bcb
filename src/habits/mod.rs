//! Habits: a skill's script, proven against the agent's own work, that then runs in the agent's place.
//!
//! After the agent does the work, [`advance`] has a script written, rehearses it and promotes it.
//! Before the next time, [`perform`] runs it. Every doubt goes back to the agent.

mod advance;
mod agreement;
mod chat;
mod commission;
mod conduct;
mod doctor;
mod figures;
mod formation;
mod images;
mod perform;
mod product;
mod promotion;
mod rehearsal;
mod standing;
mod writer;

pub use chat::{parse_parameters, register};
pub use commission::Commission;
pub use formation::Formation;
use habitus_config::template::{fill, section};
pub use perform::{Attempted, Setting, judge_takeover, perform};
pub use standing::{Habit, State, Summary};

/// The name under which a job's session keeps the carry-over that the agent set.
pub const CARRY_OVER: &str = "carry_over";

fn wording(name: &str, values: &[(&str, &str)]) -> String {
    fill(section(include_str!("prompts/notes.md"), name), values)
}

fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    use sha2::{Digest, Sha256};
    let hash = parts.into_iter().fold(Sha256::new(), |hash, part| hash.chain_update(Sha256::digest(part))).finalize();
    habitus_config::hex(&hash[..12])
}

/// The words of a list in a skill's header, such as `parameters: file month`.
fn declared(files: &habitus_skills::Files, key: &str) -> Vec<String> {
    let listed = match files.document().ok().and_then(|document| document.field(key).cloned()) {
        Some(serde_yaml::Value::Sequence(items)) => {
            items.iter().filter_map(|item| item.as_str()).collect::<Vec<_>>().join(",")
        }
        Some(serde_yaml::Value::Bool(truth)) => truth.to_string(),
        value => value.and_then(|value| value.as_str().map(str::to_owned)).unwrap_or_default(),
    };
    listed.split([',', ' ']).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}
