//! What was learned lately, and spending beside what habits saved.

use habitus_config::clock;
use habitus_memory::OWNER;
use jiff::ToSpan;
use rusqlite::params;
use serde_json::{Value, json};

use super::call::Call;
use super::failure::{Failure, Outcome};
use super::query::rows;

const WEEK_MS: i64 = 7 * 24 * 3_600_000;
const MOST_LEARNED: usize = 50;
const MOST_DAYS: u64 = 366;

const SKILLS: &str = "SELECT 'skill' AS kind, r.at, s.name, r.reason AS text, s.state, r.number AS revision, r.session
    FROM skill_revisions r CROSS JOIN skills s ON s.id = r.skill
    WHERE r.at >= ?1 AND r.author IN ('review', 'agent', 'curator') AND NOT s.removed ORDER BY r.at DESC LIMIT ?2";
const FACTS: &str = "SELECT 'memory' AS kind, c.at, f.target AS name, f.text, c.session
    FROM fact_changes c CROSS JOIN fact_revisions r ON r.change = c.id CROSS JOIN facts f ON f.id = r.fact
    WHERE c.at >= ?1 AND c.scope = ?3 AND c.author IN ('review', 'agent') AND r.action IN ('added', 'replaced')
      AND f.state != 'removed' AND f.text = r.text ORDER BY c.at DESC LIMIT ?2";
const HABITS: &str = "SELECT 'habit' AS kind, unixepoch(standing ->> 'since') * 1000 AS at, s.name,
           standing ->> '$.commission.name' AS text, standing ->> 'state' AS state
    FROM habits JOIN skills s ON s.id = skill
    WHERE standing ->> 'state' IN ('proven', 'approved') AND at >= ?1 ORDER BY at DESC LIMIT ?2";
const COUNTS: &str = "SELECT count(*) FILTER (WHERE state IN ('active', 'stale')) AS skills,
           count(*) FILTER (WHERE state = 'trial') AS trials,
           (SELECT count(*) FROM habits WHERE standing ->> 'state' IN ('proven', 'approved')) AS habits
    FROM skills WHERE revision != 0 AND origin != 'project'";
const DAY: &str = "SELECT ?1 AS day, coalesce(sum(tokens), 0) AS tokens, total(usd) AS usd,
           coalesce((SELECT tokens FROM daily_savings WHERE day = ?1), 0) AS saved_tokens
    FROM daily_spending WHERE day = ?1";

/// With all that `status` gives.
pub fn show(call: &Call) -> Outcome {
    let mut report = super::reports::status(call)?;
    report["library"] = rows(&call.home.db, COUNTS, [])?.pop().into();
    report["approvals"] = super::sessions::approvals(call)?;
    report["learned"] = learned(call)?;
    report["days"] = days(call)?;
    Ok(report)
}

/// Newest first.
fn learned(call: &Call) -> Outcome {
    let home = &call.home;
    let since = clock::now_ms() - WEEK_MS;
    let most = MOST_LEARNED as i64;
    let mut all = rows(&home.db, SKILLS, [since, most])?;
    all.extend(rows(&home.db, FACTS, params![since, most, OWNER])?);
    all.extend(rows(&home.db, HABITS, [since, most])?);
    all.sort_by_cached_key(|it| std::cmp::Reverse(it["at"].as_str().and_then(|at| at.parse::<jiff::Timestamp>().ok())));
    all.truncate(MOST_LEARNED);
    Ok(all.into())
}

/// Oldest first, with the days on which nothing happened.
fn days(call: &Call) -> Outcome {
    let count = call.field("days").as_u64().unwrap_or(30);
    if !(1..=MOST_DAYS).contains(&count) {
        return Err(Failure::bad(format!("`days` must be from 1 to {MOST_DAYS}")));
    }
    let today = call.home.config.now().date();
    let day = |ago: i32| Ok(json!(rows(&call.home.db, DAY, [today.saturating_sub(ago.days()).to_string()])?.pop()));
    (0..count as i32).rev().map(day).collect::<Outcome<Value>>()
}
