//! Which rooms are private, and with whom.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Matrix, call, lock, null_if_refused};
use crate::platforms::common::LenientJson;
use crate::{GatewayError, GatewayResult};

impl Matrix {
    /// A chat is named by a room's id, by an alias, or by a person.
    pub(super) async fn room_of(&self, chat: &str) -> GatewayResult<String> {
        match chat.chars().next() {
            Some('!') => Ok(chat.to_owned()),
            Some('@') => self.private_room(chat).await,
            Some('#') => room_id(&self.get(&["directory", "room", chat]).await?),
            _ => Err(GatewayError::Refused("a Matrix chat is a !room, a #alias:server or a @person:server".into())),
        }
    }

    pub(super) async fn partner(&self, room: &str) -> GatewayResult<Option<String>> {
        if let Some(known) = lock(&self.partners).get(room) {
            return Ok(known.clone());
        }
        let partner = self.look_up_partner(room).await?;
        lock(&self.partners).insert(room.to_owned(), partner.clone());
        Ok(partner)
    }

    /// Two members do not make a room private if others are invited, can walk in, or can read it from outside.
    async fn look_up_partner(&self, room: &str) -> GatewayResult<Option<String>> {
        let request = self.request(Method::GET, &["rooms", room, "members"])?.query(&[("not_membership", "leave")]);
        let members = null_if_refused(call(request).await)?;
        let me = &self.me().await?.id;
        let mut others = members["chunk"].items().iter().filter(|member| {
            member["state_key"] != me.as_str()
                && matches!(member["content"]["membership"].as_str(), Some("join" | "invite"))
        });
        let (Some(other), None) = (others.next(), others.next()) else { return Ok(None) };
        let joining = self.state(room, "m.room.join_rules").await?;
        let history = self.state(room, "m.room.history_visibility").await?;
        let is_closed = matches!(joining["join_rule"].as_str(), None | Some("invite" | "knock" | "private"));
        Ok(other["state_key"].non_empty().filter(|_| is_closed && history["history_visibility"] != "world_readable"))
    }

    async fn state(&self, room: &str, kind: &str) -> GatewayResult<Value> {
        null_if_refused(self.get(&["rooms", room, "state", kind]).await)
    }

    /// The room in which this person last could be talked to in private, or a new one, without encryption.
    pub(super) async fn private_room(&self, person: &str) -> GatewayResult<String> {
        let host = &self.context.host;
        let key = room_key(person);
        let joined = self.get(&["joined_rooms"]).await?;
        let mut rooms: Vec<String> = joined["joined_rooms"].items().iter().filter_map(Value::non_empty).collect();
        let last = host.load(&key).await?;
        rooms.sort_by_key(|room| Some(room) != last.as_ref());
        for room in rooms {
            let is_theirs = self.look_up_partner(&room).await?.as_deref() == Some(person);
            if is_theirs && self.state(&room, "m.room.encryption").await?.is_null() {
                host.save(&key, &room).await?;
                return Ok(room);
            }
        }
        let wanted = json!({"preset": "trusted_private_chat", "is_direct": true, "invite": [person]});
        let room = room_id(&call(self.request(Method::POST, &["createRoom"])?.json(&wanted)).await?)?;
        if !self.state(&room, "m.room.encryption").await?.is_null() {
            // Or else each try would leave another room behind.
            call(self.request(Method::POST, &["rooms", &room, "leave"])?.json(&json!({}))).await?;
            return Err(GatewayError::Refused(
                "this homeserver encrypts private rooms, which Habitus cannot read".into(),
            ));
        }
        host.save(&key, &room).await?;
        Ok(room)
    }
}

pub fn room_key(person: &str) -> String {
    format!("room:{person}")
}

fn room_id(answer: &Value) -> GatewayResult<String> {
    answer["room_id"].required("room")
}
