//! Where a front end's sessions run: in this machine's home, or in a daemon elsewhere.

use std::path::PathBuf;

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::query::{ListedSession, Query};
use super::{HistoryItem, Recap, Remote};
use crate::daemon::client;
use crate::home::OpenHome;
use crate::protocol::{SessionHandle, SessionOptions};
use crate::runtime::Host;

#[derive(Clone)]
pub enum Place {
    Here(Host),
    Remote(Remote),
}

impl Place {
    /// This machine's home, which keeps what is typed here wherever it is sent.
    pub fn own_home(&self) -> &OpenHome {
        match self {
            Self::Here(host) => &host.home,
            Self::Remote(remote) => &remote.home,
        }
    }

    pub fn remote(&self) -> Option<&Remote> {
        if let Self::Remote(remote) = self { Some(remote) } else { None }
    }

    /// How a command line that is meant for this place starts.
    pub fn program(&self) -> String {
        self.remote().map_or("habitus".to_owned(), |remote| format!("habitus --remote {}", remote.address))
    }

    pub async fn open_session(&self, options: SessionOptions) -> Result<SessionHandle> {
        match self {
            Self::Here(host) => client::open_session(host, options),
            Self::Remote(remote) => remote.attach(options).await,
        }
    }

    pub async fn recap(&self, session: &str) -> Result<Recap> {
        self.ask(Query::Recap(session.to_owned())).await
    }

    pub async fn history(&self, session: &str) -> Result<Vec<HistoryItem>> {
        self.ask(Query::History(session.to_owned())).await
    }

    /// The owner's, newest first.
    pub async fn conversations(&self, in_folder: Option<PathBuf>) -> Result<Vec<ListedSession>> {
        self.ask(Query::Conversations(in_folder)).await
    }

    /// The session whose turn was cut off most recently.
    pub async fn last_cut_session(&self) -> Result<String> {
        self.ask(Query::LastCut).await
    }

    pub async fn has_folder(&self, path: PathBuf) -> Result<bool> {
        self.ask(Query::IsFolder(path)).await
    }

    async fn ask<T: DeserializeOwned>(&self, query: Query) -> Result<T> {
        let answer = match self {
            Self::Here(host) => query.answer(host.clone()).await?,
            Self::Remote(remote) => remote.ask(query).await?,
        };
        Ok(serde_json::from_value(answer)?)
    }
}
