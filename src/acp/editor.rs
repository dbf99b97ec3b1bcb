//! The sessions that one editor has open.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    self, ListSessionsRequest, ListSessionsResponse, McpServer, PromptRequest, PromptResponse, SessionId, SessionInfo,
};
use agent_client_protocol::{Error, JsonRpcResponse};
use habitus_config::clip;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::session::{EditorSession, Prompt, Request};
use super::{Connection, failed, invalid, prompt, servers, updates, with_message};
use crate::protocol::{SessionOptions, Which};
use crate::remote::{Declined, Place};

const MOST_OPEN: usize = 256;
const PAGE: usize = 100;

pub struct Editor {
    place: Place,
    template: SessionOptions,
    sessions: Mutex<HashMap<SessionId, RunningSession>>,
}

struct RunningSession {
    requests: mpsc::UnboundedSender<Request>,
    task: JoinHandle<()>,
}

pub struct SessionToOpen {
    /// `None` for a new one.
    pub session: Option<SessionId>,
    pub replay: bool,
    pub folder: PathBuf,
    pub servers: Vec<McpServer>,
}

impl Editor {
    pub fn new(place: Place, template: SessionOptions) -> Self {
        Self { place, template, sessions: Mutex::default() }
    }

    /// The session says nothing until the editor has been told its id.
    pub async fn open<T: JsonRpcResponse>(
        self: Arc<Self>,
        wanted: SessionToOpen,
        connection: Connection,
        responder: Responder<T>,
        response: fn(SessionId) -> T,
    ) -> Result<(), Error> {
        let session = match self.start(wanted, connection).await {
            Ok(session) => session,
            Err(error) => return responder.respond_with_error(error),
        };
        let (requests, incoming) = mpsc::unbounded_channel();
        // Held until the session is listed, since its first prompt may follow the response at once.
        let mut sessions = self.sessions();
        responder.respond(response(session.id.clone()))?;
        sessions.insert(session.id.clone(), RunningSession { requests, task: tokio::spawn(session.run(incoming)) });
        Ok(())
    }

    async fn start(&self, wanted: SessionToOpen, connection: Connection) -> Result<EditorSession, Error> {
        if self.sessions().len() >= MOST_OPEN {
            return Err(failed(format!("{MOST_OPEN} sessions are open; close some, or restart the agent")));
        }
        let (mcp_servers, mut notes) = servers::settings_for(wanted.servers, self.place.remote().is_some());
        let workdir = self.workdir(wanted.folder).await?;
        if workdir.as_os_str().is_empty() && wanted.session.is_none() {
            notes.push(
                "The daemon's machine has no such project folder, so this session works in the daemon's workspace."
                    .into(),
            );
        }
        let mut options = SessionOptions { workdir, mcp_servers, detailed: true, ..self.template.clone() };
        let mut past = Vec::new();
        if let Some(id) = &wanted.session {
            let known = self.place.recap(&id.0).await;
            let known =
                known.map_err(|error| if error.is::<Declined>() { not_found(id, error) } else { failed(error) })?;
            if !known.id.eq(&*id.0) {
                return Err(not_found(id, format!("there is no session `{}`", clip::line(&id.0, 80))));
            }
            if wanted.replay {
                past = self.place.history(&known.id).await.map_err(failed)?;
            }
            options.which = Which::Id(known.id);
            options.rejoin = true;
        }
        let session = EditorSession::open(self.place.clone(), options, wanted.session, connection, notes).await;
        let session = session.map_err(failed)?;
        for item in past {
            session.tell(updates::replayed(item));
        }
        Ok(session)
    }

    /// Empty for the workspace of a daemon elsewhere.
    async fn workdir(&self, folder: PathBuf) -> Result<PathBuf, Error> {
        if !self.template.workdir.as_os_str().is_empty() {
            return Ok(self.template.workdir.clone());
        }
        if folder.is_absolute() && self.place.has_folder(folder.clone()).await.map_err(failed)? {
            Ok(folder)
        } else if self.place.remote().is_some() {
            Ok(PathBuf::new())
        } else {
            Err(invalid(format!("`cwd` must be the full path of a folder, and {} is not", folder.display())))
        }
    }

    pub async fn list(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse, Error> {
        let start = request.cursor.map_or(Ok(0), |cursor| cursor.parse::<usize>());
        let start = start.map_err(|_| invalid("`cursor` is not one that this agent gave"))?;
        // Where the daemon's folder stands in for the editor's, the editor's says nothing of the sessions.
        let asked = request.cwd.clone();
        let folder = match request.cwd {
            Some(folder) if self.place.remote().is_some() || !self.template.workdir.as_os_str().is_empty() => {
                Some(self.workdir(folder).await?).filter(|folder| folder.is_absolute())
            }
            folder => folder,
        };
        let all = self.place.conversations(folder).await.map_err(failed)?;
        let next = start.checked_add(PAGE).filter(|next| *next < all.len()).map(|next| next.to_string());
        let page = all.into_iter().skip(start).take(PAGE).map(|session| {
            SessionInfo::new(session.id, asked.clone().unwrap_or(session.workdir))
                .title(session.title)
                .updated_at(session.updated.to_string())
        });
        Ok(ListSessionsResponse::new(page.collect()).next_cursor(next))
    }

    pub fn prompt(&self, request: PromptRequest, responder: Responder<PromptResponse>) -> Result<(), Error> {
        let Some(requests) = self.sessions().get(&request.session_id).map(|open| open.requests.clone()) else {
            return responder.respond_with_error(not_open(&request.session_id));
        };
        match prompt::read(request.prompt) {
            Ok(input) => requests.send(Request::Prompt(Box::new(Prompt { input, responder }))).map_err(failed),
            Err(error) => responder.respond_with_error(invalid(error)),
        }
    }

    pub fn cancel(&self, id: &SessionId) {
        if let Some(open) = self.sessions().get(id) {
            let _ = open.requests.send(Request::Cancel);
        }
    }

    /// A session stops its turn and closes when its requests close.
    pub fn close(&self, id: &SessionId) -> Result<(), Error> {
        self.sessions().remove(id).map(drop).ok_or_else(|| not_open(id))
    }

    pub async fn close_all(&self) {
        let tasks: Vec<_> = self.sessions().drain().map(|(_, open)| open.task).collect();
        futures_util::future::join_all(tasks).await;
    }

    fn sessions(&self) -> MutexGuard<'_, HashMap<SessionId, RunningSession>> {
        self.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn not_found(id: &SessionId, message: impl std::fmt::Display) -> Error {
    with_message(schema::Error::session_not_found(id.clone()).into(), message)
}

fn not_open(id: &SessionId) -> Error {
    not_found(id, format!("session `{}` is not open; load it first", clip::line(&id.0, 80)))
}
