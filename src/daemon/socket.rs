//! The answering side of the daemon's socket.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use habitus_config::Home;
use habitus_store::blocking;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};

use super::Daemon;
use super::wire::{self, Request, Response};
use crate::home;
use crate::protocol::SessionOptions;
use crate::runtime::{Attachment, Joining};

/// Above the largest piped input, escaped as JSON.
const LONGEST_LINE: u64 = 160 << 20;

impl Daemon {
    /// Opens a session for another process, on this machine or elsewhere.
    pub async fn attach_caller(&self, options: SessionOptions) -> Result<Attachment> {
        self.catch_up_with_settings().await;
        let joining = if options.rejoin { Joining::IfBusy } else { Joining::Never };
        blocking(|| self.server.attach(options, joining))
    }
}

/// The caller holds the daemon's lock, so any socket file is a dead daemon's.
pub fn bind(paths: &Home) -> Result<UnixListener> {
    let _ = std::fs::remove_file(paths.socket());
    let listener = home::with_socket_path(paths, |path| UnixListener::bind(path));
    let listener = listener.with_context(|| format!("cannot listen on {}", paths.socket().display()))?;
    std::fs::set_permissions(paths.socket(), std::fs::Permissions::from_mode(0o600))?;
    Ok(listener)
}

pub async fn serve(listener: Arc<UnixListener>, daemon: Daemon) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let daemon = daemon.clone();
                tokio::spawn(async move {
                    if let Err(error) = serve_caller(stream, daemon).await {
                        tracing::debug!("socket: {error:#}");
                    }
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            }
        }
    }
}

async fn read<T: DeserializeOwned>(reader: &mut BufReader<OwnedReadHalf>) -> Result<Option<T>> {
    let mut line = Vec::new();
    reader.take(LONGEST_LINE).read_until(b'\n', &mut line).await?;
    if line.is_empty() {
        return Ok(None);
    }
    Ok(Some(serde_json::from_slice(&line)?))
}

/// Where the system cannot say who is calling, the socket's permissions have decided.
fn is_from_owner(stream: &UnixStream) -> bool {
    // SAFETY: `geteuid` has no preconditions.
    let owner = unsafe { libc::geteuid() };
    stream.peer_cred().map_or(true, |peer| peer.uid() == owner || peer.uid() == 0)
}

async fn serve_caller(stream: UnixStream, daemon: Daemon) -> Result<()> {
    ensure!(is_from_owner(&stream), "refused another user");
    let (reader, mut writer) = stream.into_split();
    let mut reader = BufReader::new(reader);
    let Some(request) = read(&mut reader).await? else {
        daemon.catch_up_with_settings().await;
        daemon.server.wake();
        return Ok(());
    };
    let response = match request {
        Request::Attach { version, .. } if version != wire::VERSION => Response::OtherVersion(wire::VERSION.to_owned()),
        Request::Attach { options, .. } => match daemon.attach_caller(serde_json::from_value(options)?).await {
            Ok(attachment) => return relay(attachment, reader, writer).await,
            Err(error) => Response::Failed(format!("{error:#}")),
        },
        Request::SlashCommands { session } => Response::SlashCommands(daemon.hub.slash_commands(session)),
        Request::Status => Response::Status(daemon.vitals()),
        Request::Reload => {
            daemon.reload_settings().await;
            Response::Done
        }
        Request::AwaitRun { run } => match daemon.await_run(run).await {
            Ok(_) => Response::Done,
            Err(error) => Response::Failed(format!("{error:#}")),
        },
        Request::Stop => {
            writer.write_all(&wire::line(&Response::Done)?).await?;
            daemon.stop_for(reader.into_inner().reunite(writer)?.into_std()?);
            return Ok(());
        }
        Request::Suspend => {
            daemon.suspend_for(reader.into_inner().reunite(writer)?.into_std()?);
            return Ok(());
        }
    };
    Ok(writer.write_all(&wire::line(&response)?).await?)
}

/// The session goes on whatever becomes of the connection.
async fn relay(
    mut attachment: Attachment,
    mut reader: BufReader<OwnedReadHalf>,
    mut writer: OwnedWriteHalf,
) -> Result<()> {
    writer.write_all(&wire::line(&Response::Attached { session: attachment.subscription.hosted })?).await?;
    let receive = async {
        while let Some(command) = read(&mut reader).await? {
            attachment.subscription.send(command);
        }
        attachment.subscription.leave_when_idle();
        std::future::pending().await
    };
    let send = async {
        while let Some(event) = attachment.events.recv().await {
            writer.write_all(&wire::line(&event)?).await?;
        }
        Ok(())
    };
    tokio::select! { outcome = receive => outcome, outcome = send => outcome }
}
