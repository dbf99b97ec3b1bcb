//! Kinds of task, with their skills and memories.

use std::collections::{BTreeMap, HashMap, HashSet};

use habitus_config::clip;
use habitus_memory::facts::Fact;
use habitus_memory::{OWNER, Scope};
use habitus_skills::SkillId;
use habitus_skills::graph::KindId;
use serde_json::{Value, json};

use super::call::Call;
use super::failure::{Failure, Outcome};
use super::query::rows;
use super::skills::library;
use crate::tools::memory;

const MOST_KINDS: u32 = 5_000;
/// Each costs a search, so only the commonest kinds come with their memories.
const KINDS_WITH_MEMORIES: usize = 200;
const MEMORIES_PER_KIND: usize = 3;
const TASKS_SHOWN: i64 = 10;

/// A skill, a kind, its uses, successes and failures there, and whether it was learned there.
const EDGES: &str = "SELECT skill, kind, count(*), sum(outcome = 'success'), sum(outcome = 'failure'), 0
    FROM ledger WHERE skill IS NOT NULL AND +kind IS NOT NULL GROUP BY skill, kind
    UNION ALL SELECT DISTINCT skill, kind, 0, 0, 0, 1 FROM skill_revisions CROSS JOIN tasks USING (turn)";

fn related(call: &Call, label: &str) -> Outcome<Vec<Fact>> {
    Ok(memory::facts(&call.home).related(&Scope::person(OWNER), label, MEMORIES_PER_KIND)?)
}

fn records(call: &Call) -> Outcome<BTreeMap<(SkillId, KindId), [u32; 4]>> {
    Ok(call.home.db.read(|connection| {
        let mut query = connection.prepare_cached(EDGES)?;
        let mut records = BTreeMap::<_, [u32; 4]>::new();
        for row in query.query_map([], |row| <(SkillId, KindId, u32, u32, u32, u32)>::try_from(row))? {
            let (skill, kind, uses, successes, failures, learned) = row?;
            let sums = records.entry((skill, kind)).or_default();
            sums.iter_mut().zip([uses, successes, failures, learned]).for_each(|(sum, more)| *sum += more);
        }
        Ok(records)
    })?)
}

/// Every skill is in it, whether or not a task has led to it yet.
pub fn show(call: &Call) -> Outcome {
    let library = library(call)?;
    let skills = library.list()?;
    let kinds = library.graph().kinds(call.limit(1_000).min(MOST_KINDS))?;
    let mut nodes = Vec::new();
    let mut edges = Vec::new();
    nodes.extend(
        kinds
            .iter()
            .map(|it| json!({"id": format!("kind:{}", it.id), "type": "kind", "label": it.label, "tasks": it.tasks})),
    );
    nodes.extend(skills.iter().map(|it| {
        json!({"id": format!("skill:{}", it.name), "type": "skill", "label": it.name, "state": it.state, "category": it.category})
    }));

    let names: HashMap<_, _> = skills.iter().map(|skill| (skill.id, &skill.name)).collect();
    let shown: HashSet<_> = kinds.iter().map(|kind| kind.id).collect();
    for ((skill, kind), [uses, successes, failures, learned]) in records(call)? {
        if let Some(name) = names.get(&skill).filter(|_| shown.contains(&kind)) {
            edges.push(json!({
                "from": format!("kind:{kind}"), "to": format!("skill:{name}"),
                "uses": uses, "successes": successes, "failures": failures, "learned": learned > 0,
            }));
        }
    }

    let mut drawn = HashSet::new();
    for kind in kinds.iter().take(KINDS_WITH_MEMORIES) {
        for fact in related(call, &kind.label)? {
            let id = format!("memory:{}", fact.id);
            edges.push(json!({"from": format!("kind:{}", kind.id), "to": id}));
            if drawn.insert(fact.id) {
                nodes.push(json!({"id": id, "type": "memory", "label": clip::line(&fact.text, 100)}));
            }
        }
    }
    Ok(Value::from_iter([("nodes", nodes), ("edges", edges)]))
}

pub fn kind(call: &Call) -> Outcome {
    let home = &call.home;
    let id = call.number::<KindId>()?;
    let first =
        "SELECT substr(text, 1, 400) AS text FROM messages WHERE id = (SELECT min(message) FROM tasks WHERE kind = ?)";
    let first = rows(&home.db, first, [id])?.pop().ok_or_else(|| Failure::missing(format!("there is no kind {id}")))?;
    let label = clip::line(first["text"].as_str().unwrap_or_default(), 100);
    let latest = "SELECT sessions.id AS session, messages.at, substr(messages.text, 1, 200) AS text
        FROM tasks JOIN messages ON messages.id = tasks.message JOIN sessions ON sessions.key = messages.session
        WHERE tasks.kind = ? ORDER BY tasks.turn DESC LIMIT ?";
    let tools = crate::tools::skills::library(home, None).graph().tools_of(id)?;
    Ok(json!({
        "id": id,
        "label": label,
        "tasks": rows(&home.db, latest, rusqlite::params![id, TASKS_SHOWN])?,
        "tools": Value::from_iter(tools),
        "memories": related(call, &label)?,
    }))
}
