//! The table `gateway_chats`: the chats in which someone has talked to the agent, and the answers that each is owed.

use anyhow::Result;
use habitus_config::clock;
use habitus_gateways::Address;
use habitus_memory::OWNER;
use habitus_memory::journal::{self, LineageId, TurnId};
use habitus_store::Db;
use rusqlite::types::ToSql;
use rusqlite::{Connection, OptionalExtension, Params};

use crate::outbox::Target;

const THIS_CHAT: &str = "gateway = ?1 AND chat = ?2 AND thread = ?3 AND person = ?4";
/// No person's name starts with this.
const GROUP_MARK: char = '#';

/// A chat or a thread, which has one session.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Chat {
    pub gateway: String,
    pub at: Address,
    /// Whose session it is. A group is a guest in its own right, so that nothing of any member's is in reach.
    pub person: String,
}

pub struct KnownChat {
    pub chat: Chat,
    /// The platform's id of whoever spoke last.
    pub last_sender: String,
}

#[derive(Default)]
pub struct ChatState {
    pub lineage: Option<LineageId>,
    /// While this holds, each turn after `answered` is owed an answer.
    pub working: bool,
    pub answered: TurnId,
    /// The platform's id of the message that the answer replies to.
    pub answers: Option<String>,
    /// The platform's id of the streamed message whose place the answer takes.
    pub draft: Option<String>,
}

/// The person that a group counts as.
pub fn group_person(gateway: &str, chat: &str) -> String {
    format!("{GROUP_MARK}{gateway}:{chat}")
}

pub fn is_group_person(person: &str) -> bool {
    person.starts_with(GROUP_MARK)
}

/// The one spoken in last comes first.
fn select(db: &Db, condition: &str, values: impl Params) -> Result<Vec<KnownChat>> {
    db.read(|connection| {
        let mut query = connection.prepare_cached(&format!(
            "SELECT gateway, chat, nullif(thread, ''), person, sender FROM gateway_chats WHERE {condition}
             ORDER BY spoke DESC"
        ))?;
        let chats = query.query_map(values, |row| {
            let at = Address { chat: row.get(1)?, thread: row.get(2)? };
            let chat = Chat { gateway: row.get(0)?, at, person: row.get(3)? };
            Ok(KnownChat { chat, last_sender: row.get(4)? })
        })?;
        Ok(chats.collect::<Result<_, _>>()?)
    })
}

/// The chat that a lineage is held in, if any.
pub fn chat_of(db: &Db, lineage: LineageId) -> Result<Option<Chat>> {
    Ok(select(db, "root = ?", [lineage])?.into_iter().next().map(|known| known.chat))
}

/// The private chats that were the owner's when they were last spoken in, the latest first.
pub fn owners_chats(db: &Db) -> Result<Vec<KnownChat>> {
    select(db, "person = ?", [OWNER])
}

pub fn on_gateway(db: &Db, gateway: &str) -> Result<Vec<KnownChat>> {
    select(db, "gateway = ?", [gateway])
}

/// The chats that `place` is, or is a thread of.
pub fn at_place(db: &Db, gateway: &str, place: &str) -> Result<Vec<KnownChat>> {
    select(db, "gateway = ?1 AND (chat = ?2 OR substr(?2, 1, length(chat) + 1) = chat || ':')", [gateway, place])
}

/// The chats whose sessions are at work, or were when the last daemon ended.
pub fn working(db: &Db, gateway: &str) -> Result<Vec<Chat>> {
    Ok(select(db, "gateway = ? AND working", [gateway])?.into_iter().map(|known| known.chat).collect())
}

/// The sessions of [`working`] chats, on every gateway.
pub fn working_lineages(db: &Db) -> Result<Vec<LineageId>> {
    db.read(|connection| {
        let mut query = connection.prepare("SELECT root FROM gateway_chats WHERE working AND root IS NOT NULL")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
    })
}

impl Chat {
    pub fn is_group(&self) -> bool {
        is_group_person(&self.person)
    }

    /// Whether only the owner can read it.
    pub fn is_owners(&self) -> bool {
        self.person == OWNER
    }

    pub fn target(&self) -> Target {
        Target::chat(&self.gateway, &self.at)
    }

    pub fn state(&self, db: &Db) -> Result<ChatState> {
        db.read(|connection| self.read_state(connection))
    }

    fn read_state(&self, connection: &Connection) -> Result<ChatState> {
        let sql = format!("SELECT root, working, answered, answers, draft FROM gateway_chats WHERE {THIS_CHAT}");
        let state = connection.prepare_cached(&sql)?.query_row(self.key(), |row| {
            Ok(ChatState {
                lineage: row.get(0)?,
                working: row.get(1)?,
                answered: row.get(2)?,
                answers: row.get(3)?,
                draft: row.get(4)?,
            })
        });
        Ok(state.optional()?.unwrap_or_default())
    }

    /// Makes the chat known, if it is not yet.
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
        let state = self.read_state(connection)?;
        let answered = match state.lineage {
            _ if state.working => state.answered,
            Some(lineage) => journal::last_ended_turn(connection, lineage)?.unwrap_or_default(),
            None => TurnId::default(),
        };
        self.update(connection, "answered = ?5, working = 1, answers = ?6", &[&answered, &answers])
    }

    pub fn end_work(&self, db: &Db) -> Result<()> {
        db.write(|transaction| self.update(transaction, "working = 0, draft = NULL", &[]))
    }

    /// Fails if the disk takes no writes. It has to change something, or SQLite would write nothing.
    pub fn prove_writable(&self, db: &Db) -> Result<()> {
        db.write_synced(|transaction| self.update(transaction, "spoke = spoke + 1", &[]))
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
        connection.prepare_cached(sql)?.execute(rusqlite::params_from_iter(all))?;
        Ok(())
    }

    fn key(&self) -> [&str; 4] {
        [&self.gateway, &self.at.chat, self.at.thread.as_deref().unwrap_or_default(), &self.person]
    }
}
