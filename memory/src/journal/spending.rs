//! What every model call cost.

use std::fmt;

use anyhow::Result;
use habitus_config::clock;
use jiff::Timestamp;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::{Journal, LineageId, Session, TurnId};

/// Tokens and money. `input` includes `cached`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Usage {
    pub input: u64,
    pub cached: u64,
    pub output: u64,
    /// `None` if any of it had no known price.
    pub usd: Option<f64>,
}

impl Default for Usage {
    fn default() -> Self {
        Self { input: 0, cached: 0, output: 0, usd: Some(0.0) }
    }
}

impl Usage {
    pub fn tokens(&self) -> u64 {
        self.input.saturating_add(self.output)
    }

    pub fn add(&mut self, more: &Self) {
        self.input = self.input.saturating_add(more.input);
        self.cached = self.cached.saturating_add(more.cached);
        self.output = self.output.saturating_add(more.output);
        self.usd = self.usd.zip(more.usd).map(|(a, b)| a + b);
    }

    /// Reads four columns, starting at `first`.
    fn from_row(row: &Row, first: usize) -> rusqlite::Result<Self> {
        let count = |offset| row.get::<_, i64>(first + offset).map(i64::unsigned_abs);
        Ok(Self { input: count(0)?, cached: count(1)?, output: count(2)?, usd: row.get(first + 3)? })
    }
}

/// What one model used for one request.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Charge {
    pub model: String,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Clone, Debug, Serialize)]
pub struct ModelCall {
    pub at: Timestamp,
    #[serde(skip)]
    pub session: Option<String>,
    #[serde(skip)]
    pub turn: Option<TurnId>,
    pub purpose: String,
    #[serde(flatten)]
    pub charge: Charge,
    pub ms: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Grouping {
    All,
    Day,
    Session,
    Model,
    Purpose,
}

#[derive(Clone, Debug, Default)]
pub struct SpendingFilter {
    /// A day as `YYYY-MM-DD`; empty for all time.
    pub since: String,
    /// Only this session's line, with its subagents and reviews.
    pub lineage: Option<LineageId>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Totals {
    pub calls: u32,
    #[serde(flatten)]
    pub usage: Usage,
    /// The dollars of those calls whose price is known.
    pub known_usd: f64,
    pub cache_hit_rate: f64,
}

impl fmt::Display for Usage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cached = (self.cached as f64 * 100.0 / self.input.max(1) as f64).round();
        write!(out, "{} in ({cached}% cached), {} out, ", self.input, self.output)?;
        match self.usd {
            Some(usd) => write!(out, "${usd:.4}"),
            None => out.write_str("cost unknown"),
        }
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}, {}", self.calls, if self.calls == 1 { "call" } else { "calls" }, self.usage)?;
        if self.usage.usd.is_none() && self.known_usd > 0.0 {
            write!(out, " (at least ${:.4})", self.known_usd)?;
        }
        Ok(())
    }
}

/// The ids of the line that starts at session `?1`, and of all that it started.
const FAMILY: &str = "WITH RECURSIVE family (id) AS (
    SELECT id FROM sessions WHERE key = ?1 UNION SELECT s.id FROM sessions s JOIN family ON s.parent = family.id
) SELECT id FROM family";

impl Journal {
    pub fn record_call(&self, day: &str, call: &ModelCall) -> Result<()> {
        let ModelCall { at, session, turn, purpose, charge: Charge { model, usage }, ms } = call;
        // A provider's counts are outside input; this keeps any sum of them within an integer.
        let [input, cached, output] = [usage.input, usage.cached, usage.output].map(|n| n.min(u32::MAX.into()) as i64);
        self.db.write(|transaction| {
            let row =
                params![at.as_millisecond(), day, session, turn, purpose, model, input, cached, output, usage.usd, ms];
            transaction
                .prepare_cached("INSERT INTO spending VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
                .execute(row)?;
            let mut add = transaction.prepare_cached(
                "INSERT INTO daily_spending VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT DO UPDATE SET tokens = tokens + ?3, usd = usd + ?4",
            )?;
            Ok(add.execute(params![day, model, input + output, usage.usd.unwrap_or(0.0)]).map(drop)?)
        })
    }

    /// The day's dollars over all models, and its tokens on this one.
    pub fn spent_on(&self, day: &str, model: &str) -> Result<(f64, u64)> {
        self.db.read(|connection| {
            let sql = "SELECT total(usd), total(tokens * (model = ?2)) FROM daily_spending WHERE day = ?1";
            let (usd, tokens): (f64, f64) =
                connection.prepare_cached(sql)?.query_row([day, model], |row| row.try_into())?;
            Ok((usd, tokens as u64))
        })
    }

    /// Totals for each group, in the order of their names.
    pub fn spending(&self, filter: &SpendingFilter, grouping: Grouping) -> Result<Vec<(String, Totals)>> {
        let name = match grouping {
            Grouping::All => "''",
            Grouping::Day => "day",
            Grouping::Session => "coalesce(session, 'none')",
            Grouping::Model => "model",
            Grouping::Purpose => "purpose",
        };
        let sessions =
            if filter.lineage.is_some() { format!("session IN ({FAMILY})") } else { "?1 IS NULL".to_owned() };
        let sql = format!(
            "SELECT {name}, count(*), sum(input), sum(cached), sum(output), iif(count(usd) = count(*), total(usd), NULL),
                    total(usd), total(cached) / max(total(input), 1)
             FROM spending WHERE {sessions} AND day >= ?2 GROUP BY 1 ORDER BY 1"
        );
        let read = |row: &Row| {
            let usage = Usage::from_row(row, 2)?;
            Ok((row.get(0)?, Totals { calls: row.get(1)?, usage, known_usd: row.get(6)?, cache_hit_rate: row.get(7)? }))
        };
        self.db.read(|connection| {
            Ok(connection
                .prepare(&sql)?
                .query_map(params![filter.lineage, filter.since], read)?
                .collect::<Result<_, _>>()?)
        })
    }

    pub fn total_spending(&self, filter: &SpendingFilter) -> Result<Totals> {
        Ok(self.spending(filter, Grouping::All)?.pop().unwrap_or_default().1)
    }

    /// The model calls that one turn made itself, in order.
    pub fn calls_of_turn(&self, session: &Session, turn: TurnId) -> Result<Vec<ModelCall>> {
        let read = |row: &Row| {
            Ok(ModelCall {
                at: clock::from_ms(row.get(0)?),
                session: row.get(1)?,
                turn: Some(turn),
                purpose: row.get(2)?,
                charge: Charge { model: row.get(3)?, usage: Usage::from_row(row, 5)? },
                ms: row.get(4)?,
            })
        };
        self.db.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT at, session, purpose, model, ms, input, cached, output, usd FROM spending
                 WHERE session IN (SELECT id FROM sessions WHERE key = ?1 OR root = ?1) AND turn = ?2 ORDER BY id",
            )?;
            Ok(query.query_map(params![session.lineage, turn], read)?.collect::<Result<_, _>>()?)
        })
    }
}
