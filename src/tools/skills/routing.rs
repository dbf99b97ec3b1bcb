//! Reading back which skills and routes the router chose in a turn.

use anyhow::Result;
use habitus_memory::Journal;
use habitus_memory::journal::TurnId;
use serde::Deserialize;

/// The kinds of the trace notes that the router leaves.
pub(super) const HINT_NOTE: &str = "skill_hint";
pub(super) const ROUTE_NOTE: &str = "skill_route";

#[derive(Default)]
pub struct Routing {
    /// The names of the skills that were newly suggested.
    pub suggested: Vec<String>,
    pub routes: Vec<MatchedRoute>,
}

#[derive(Deserialize)]
pub struct MatchedRoute {
    pub skill: String,
    pub route: String,
}

#[derive(Deserialize)]
struct Hint {
    chosen: Vec<String>,
}

impl Routing {
    pub fn of_turn(journal: &Journal, turn: TurnId) -> Result<Self> {
        let mut routing = Self::default();
        for note in journal.notes(turn)? {
            match note.kind.as_str() {
                HINT_NOTE => routing.suggested.extend(Hint::deserialize(note.data)?.chosen),
                ROUTE_NOTE => routing.routes.push(MatchedRoute::deserialize(note.data)?),
                _ => {}
            }
        }
        Ok(routing)
    }
}
