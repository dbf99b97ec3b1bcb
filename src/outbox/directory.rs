//! Who is who on a gateway, and which chat a target means.

use anyhow::Result;
use habitus_config::settings::GatewaySettings;
use habitus_gateways::{Address, Fault, Outcome, Post};
use habitus_memory::OWNER;
use habitus_memory::journal::LineageId;
use habitus_store::Db;
use rusqlite::{OptionalExtension, Params};

use super::Target;
use super::line::{Line, local_fault};
use crate::home::OpenHome;

/// A chat in which someone who was allowed to has talked to the agent.
pub struct KnownChat {
    pub gateway: String,
    pub at: Address,
    pub person: String,
    /// Who spoke last.
    pub sender: String,
}

/// The one spoken in last comes first.
fn known_chats(db: &Db, condition: &str, values: impl Params) -> Result<Vec<KnownChat>> {
    db.read(|connection| {
        let mut query = connection.prepare_cached(&format!(
            "SELECT gateway, chat, nullif(thread, ''), person, sender FROM gateway_chats WHERE {condition}
             ORDER BY spoke DESC"
        ))?;
        let chats = query.query_map(values, |row| {
            let (gateway, chat, thread, person, sender) = row.try_into()?;
            Ok(KnownChat { gateway, at: Address { chat, thread }, person, sender })
        })?;
        Ok(chats.collect::<Result<_, _>>()?)
    })
}

/// The chat that a lineage is held in, if any.
pub fn chat_of(db: &Db, lineage: LineageId) -> Result<Option<KnownChat>> {
    Ok(known_chats(db, "root = ?", [lineage])?.into_iter().next())
}

/// The private chats that were the owner's when they were last spoken in, the latest first.
pub fn owners_chats(db: &Db) -> Result<Vec<KnownChat>> {
    known_chats(db, "person = ?", [OWNER])
}

impl Line {
    fn settings<'a>(&self, home: &'a OpenHome) -> Option<&'a GatewaySettings> {
        home.config.settings.gateways.get(&self.name)
    }

    fn owner(&self, home: &OpenHome) -> Option<String> {
        let typed = self.settings(home)?.owner.as_deref()?;
        Some(self.adapter.canonical_person(typed)).filter(|id| !id.is_empty())
    }

    fn allows(&self, home: &OpenHome, sender: &str) -> bool {
        let mut listed = self.settings(home).into_iter().flat_map(|settings| &settings.allow);
        listed.any(|typed| self.adapter.canonical_person(typed) == sender)
    }

    /// Whether everyone in this group may talk to the agent there.
    pub fn is_open_group(&self, home: &OpenHome, chat: &str) -> bool {
        let mut listed = self.settings(home).into_iter().flat_map(|settings| &settings.groups);
        listed.any(|typed| typed.trim() == chat || self.adapter.canonical_person(typed) == chat)
    }

    /// The person whose account this is. `None` for a stranger's.
    pub fn person_of(&self, home: &OpenHome, sender: &str) -> Result<Option<String>> {
        if self.owner(home).is_some_and(|owner| owner == sender) {
            return Ok(Some(OWNER.to_owned()));
        }
        let paired = home.db.read(|connection| {
            let sql = "SELECT person FROM paired_accounts WHERE gateway = ? AND sender = ?";
            Ok(connection.prepare_cached(sql)?.query_row([&self.name, sender], |row| row.get(0)).optional()?)
        })?;
        Ok(paired.or_else(|| self.allows(home, sender).then(|| format!("{}:{sender}", self.name))))
    }

    /// `None` if this gateway has no owner.
    pub async fn owners_chat(&self, home: &OpenHome) -> Outcome<Option<Address>> {
        for chat in owners_chats(&home.db).map_err(local_fault)?.into_iter().filter(|chat| chat.gateway == self.name) {
            if self.person_of(home, &chat.sender).map_err(local_fault)?.is_some_and(|person| person == OWNER) {
                if self.has_rooms() {
                    return self.private_chat(&chat.sender).await.map(Some);
                }
                return Ok(Some(Address { thread: None, ..chat.at }));
            }
        }
        let paired = home.db.read(|connection| {
            let sql = "SELECT sender FROM paired_accounts WHERE gateway = ? AND person = ? ORDER BY since DESC";
            Ok(connection.query_row(sql, [&self.name, OWNER], |row| row.get(0)).optional()?)
        });
        match self.owner(home).or(paired.map_err(local_fault)?) {
            Some(owner) => self.private_chat(&owner).await.map(Some),
            None => Ok(None),
        }
    }

    /// On Matrix a private chat is a room like any other, which can gain a member or be left.
    fn has_rooms(&self) -> bool {
        self.platform.name == "matrix"
    }

    /// Remembered where it cannot change, which saves a call for each message.
    async fn private_chat(&self, person: &str) -> Outcome<Address> {
        if self.has_rooms() {
            return Ok(Address { chat: self.adapter.direct_chat(person).await?, thread: None });
        }
        let key = format!("private chat with {person}");
        let chat = match self.values.recall(&key).await? {
            Some(chat) => chat,
            None => self.adapter.direct_chat(person).await?,
        };
        self.values.keep(&key, &chat).await?;
        Ok(Address { chat, thread: None })
    }

    /// The chat that a target's place means.
    pub async fn resolve(&self, home: &OpenHome, place: Option<&str>) -> Outcome<Address> {
        let Some(place) = place.or(self.home_chat(home)) else {
            let nobody = format!("it has no chat to deliver to; set gateways.{}.owner or home_chat", self.name);
            return self.owners_chat(home).await?.ok_or(Fault::Setup(nobody));
        };
        let known = self.chats_at(&home.db, place).map_err(local_fault)?;
        let account = self.adapter.canonical_person(place);
        if known.is_empty() && self.person_of(home, &account).map_err(local_fault)?.is_some() {
            return self.private_chat(&account).await;
        }
        Ok(match known.into_iter().map(|chat| chat.at.chat).max_by_key(String::len) {
            Some(chat) => Address { thread: place.get(chat.len() + 1..).map(str::to_owned), chat },
            None => self.take_apart(place),
        })
    }

    fn home_chat<'a>(&self, home: &'a OpenHome) -> Option<&'a str> {
        self.settings(home)?.home_chat.as_deref().map(str::trim).filter(|chat| !chat.is_empty())
    }

    /// The known chats that `place` is, or is a thread of.
    fn chats_at(&self, db: &Db, place: &str) -> Result<Vec<KnownChat>> {
        let condition = "gateway = ?1 AND (chat = ?2 OR substr(?2, 1, length(chat) + 1) = chat || ':')";
        known_chats(db, condition, [&self.name, place])
    }

    /// A Matrix room's id holds a colon, and the id of a thread starts with `$`.
    fn take_apart(&self, place: &str) -> Address {
        let colon = if self.has_rooms() { place.find(":$") } else { place.find(':') };
        match colon.map(|at| place.split_at(at)) {
            Some((chat, thread)) => Address { chat: chat.to_owned(), thread: thread.get(1..).map(str::to_owned) },
            None => Address { chat: place.to_owned(), thread: None },
        }
    }

    /// Whose chat `place` is, if the agent may write to it unasked: the home chat, one that the settings name, or one
    /// whose last speaker is still allowed.
    pub fn holder_of(&self, home: &OpenHome, place: Option<&str>) -> Result<Option<String>> {
        let Some(place) = place.filter(|place| Some(*place) != self.home_chat(home)) else {
            return Ok(Some(OWNER.to_owned()));
        };
        for chat in self.chats_at(&home.db, place)? {
            let speaker = self.person_of(home, &chat.sender)?;
            if chat.person.starts_with('#') && (speaker.is_some() || self.is_open_group(home, &chat.at.chat)) {
                return Ok(Some(chat.person));
            } else if speaker.is_some() {
                return Ok(speaker);
            }
        }
        let chat = self.take_apart(place).chat;
        match self.is_open_group(home, &chat) {
            true => Ok(Some(format!("#{}:{chat}", self.name))),
            false => self.person_of(home, &self.adapter.canonical_person(place)),
        }
    }

    /// The targets that [`holder_of`](Self::holder_of) accepts, each with a word on whose it is.
    pub fn allowed_targets(&self, home: &OpenHome) -> Result<Vec<(Target, String)>> {
        let named = self.settings(home).into_iter().flat_map(|it| it.allow.iter().chain(&it.groups).cloned());
        let paired: Vec<(String, String)> = home.db.read(|connection| {
            let mut query = connection.prepare("SELECT sender, name FROM paired_accounts WHERE gateway = ?")?;
            Ok(query.query_map([&self.name], |row| row.try_into())?.collect::<Result<_, _>>()?)
        })?;
        let spoken_in = known_chats(&home.db, "gateway = ?", [&self.name])?.into_iter().map(|chat| chat.at.chat);
        let places = paired.into_iter().chain(spoken_in.chain(named).map(|place| (place, String::new())));
        let mut targets = vec![(Target::Chat { gateway: self.name.clone(), place: None }, "the home chat".to_owned())];
        for (place, name) in places {
            let Some(holder) = self.holder_of(home, Some(&place))? else { continue };
            let target = Target::Chat { gateway: self.name.clone(), place: Some(place) };
            if targets.iter().all(|(other, _)| *other != target) {
                let holder = if holder.starts_with('#') { "a group" } else { &holder };
                targets.push((target, format!("{holder} {name}").trim_end().to_owned()));
            }
        }
        Ok(targets)
    }
}
