//! A chat's record: which session it has, and which answers it is owed.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use habitus_config::{Config, clock, expand_tilde};
use habitus_gateways::Address;
use habitus_memory::OWNER;
use habitus_memory::journal::{LineageId, TurnId};
use habitus_store::Db;
use rusqlite::types::ToSql;
use rusqlite::{Connection, OptionalExtension};
use sha2::{Digest, Sha256};

use super::inbox::Letter;
use crate::outbox::Target;

const THIS_CHAT: &str = "gateway = ?1 AND chat = ?2 AND thread = ?3 AND person = ?4";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Chat {
    pub gateway: String,
    pub at: Address,
    /// Whose session it is. A group is a guest in its own right, so that nothing of any member's is in reach.
    pub person: String,
}

/// The columns of `gateway_chats`.
#[derive(Default)]
pub struct Standing {
    pub lineage: Option<LineageId>,
    pub working: bool,
    pub answered: TurnId,
    pub answers: Option<String>,
    pub draft: Option<String>,
}

impl Chat {
    pub fn of(gateway: &str, Letter { incoming, person, .. }: &Letter) -> Self {
        let person = if incoming.group { format!("#{gateway}:{}", incoming.at.chat) } else { person.clone() };
        let thread = incoming.at.thread.clone().filter(|thread| !thread.is_empty());
        Self { gateway: gateway.to_owned(), at: Address { chat: incoming.at.chat.clone(), thread }, person }
    }

    /// Those whose sessions were at work when the last daemon ended.
    pub fn left_working(db: &Db, gateway: &str) -> Result<Vec<Self>> {
        db.read(|connection| {
            let sql = "SELECT chat, nullif(thread, ''), person FROM gateway_chats WHERE gateway = ? AND working";
            let mut query = connection.prepare(sql)?;
            let chats = query.query_map([gateway], |row| {
                let (chat, thread, person) = row.try_into()?;
                Ok(Self { gateway: gateway.to_owned(), at: Address { chat, thread }, person })
            })?;
            Ok(chats.collect::<Result<_, _>>()?)
        })
    }

    pub fn is_group(&self) -> bool {
        self.person.starts_with('#')
    }

    /// Whether only the owner can read it.
    pub fn is_owners(&self) -> bool {
        self.person == OWNER
    }

    pub fn target(&self) -> Target {
        Target::chat(&self.gateway, &self.at)
    }

    /// For a new session.
    pub fn workdir(&self, config: &Config) -> Result<PathBuf> {
        let chosen = config.settings.gateways.get(&self.gateway).and_then(|settings| settings.workdir.as_deref());
        if let Some(folder) = chosen.filter(|_| self.is_owners()).map(expand_tilde) {
            let key = format!("gateways.{}.workdir", self.gateway);
            ensure!(folder.is_absolute() && folder.is_dir(), "{key} must be the full path of a folder that exists");
            return Ok(folder);
        }
        let digest = habitus_config::hex(&Sha256::digest(&self.person)[..8]);
        let folder = config.paths.chats().join(if self.is_owners() { OWNER } else { &digest });
        std::fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(folder)
    }

    pub fn standing(&self, db: &Db) -> Result<Standing> {
        let sql = format!("SELECT root, working, answered, answers, draft FROM gateway_chats WHERE {THIS_CHAT}");
        db.read(|connection| {
            let standing = connection.prepare_cached(&sql)?.query_row(self.key(), |row| {
                let (lineage, working, answered, answers, draft) = row.try_into()?;
                Ok(Standing { lineage, working, answered, answers, draft })
            });
            Ok(standing.optional()?.unwrap_or_default())
        })
    }

    pub fn note_speaker(&self, db: &Db, sender: &str) -> Result<()> {
        let sql = "INSERT INTO gateway_chats (gateway, chat, thread, person, sender, spoke)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE SET sender = ?5, spoke = ?6";
        db.write(|transaction| self.execute(transaction, sql, &[&sender, &clock::now_ms()]))
    }

    pub fn set_lineage(&self, db: &Db, lineage: LineageId) -> Result<()> {
        db.write(|transaction| self.update(transaction, "root = ?5", &[&lineage]))
    }

    /// From now on each turn that ends is owed an answer. Earlier ones were answered, or held somewhere else.
    pub fn begin_work(&self, connection: &Connection, answers: Option<String>) -> Result<()> {
        let latest = "(SELECT coalesce(max(id), 0) FROM turns WHERE turns.root = gateway_chats.root AND ended)";
        let change = format!("answered = iif(working, answered, {latest}), working = 1, answers = ?5");
        self.update(connection, &change, &[&answers])
    }

    /// SQLite writes nothing for a change that changes nothing.
    pub fn prove_writable(&self, db: &Db) -> Result<()> {
        db.write_synced(|transaction| self.update(transaction, "spoke = spoke + 1", &[]))
    }

    pub fn end_work(&self, db: &Db) -> Result<()> {
        db.write(|transaction| self.update(transaction, "working = 0, draft = NULL", &[]))
    }

    pub fn set_draft(&self, connection: &Connection, draft: Option<&str>) -> Result<()> {
        self.update(connection, "draft = ?5", &[&draft])
    }

    pub fn set_answered(&self, connection: &Connection, turn: TurnId) -> Result<()> {
        self.update(connection, "answered = ?5", &[&turn])
    }

    fn update(&self, connection: &Connection, change: &str, values: &[&dyn ToSql]) -> Result<()> {
        self.execute(connection, &format!("UPDATE gateway_chats SET {change} WHERE {THIS_CHAT}"), values)
    }

    /// The key takes the first four parameters.
    fn execute(&self, connection: &Connection, sql: &str, values: &[&dyn ToSql]) -> Result<()> {
        let key = self.key();
        let all = key.iter().map(|part| part as &dyn ToSql).chain(values.iter().copied());
        Ok(connection.prepare_cached(sql)?.execute(rusqlite::params_from_iter(all)).map(drop)?)
    }

    fn key(&self) -> [&str; 4] {
        [&self.gateway, &self.at.chat, self.at.thread.as_deref().unwrap_or_default(), &self.person]
    }
}
