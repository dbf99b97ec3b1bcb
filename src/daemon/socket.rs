//! The answering side of the daemon's socket.

use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, ensure};
use habitus_config::Home;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};

use super::Daemon;
use super::wire::{self, Request, Response};
use crate::home;
use crate::jobs::runs;
use crate::protocol::{SessionOptions, SlashCommand};
use crate::runtime::hub::Subscription;
use crate::runtime::{Attachment, Joining};

/// Above the largest piped input, escaped as JSON.
const LONGEST_LINE: u64 = 160 << 20;

impl Daemon {
    /// Opens a session for another process, on this machine or elsewhere.
    pub fn attach_caller(&self, options: SessionOptions) -> Result<Attachment> {
        let joining = if options.rejoin { Joining::IfBusy } else { Joining::Never };
        self.attach(options, joining)
    }

    /// What lists the slash commands of a subscription's session. That may wait for the disk.
    pub fn slash_commands(&self, subscription: &Subscription) -> impl Fn() -> Vec<SlashCommand> + Clone + Send + use<> {
        let hub = self.hub.clone();
        let room = subscription.room;
        move || hub.slash_commands(room)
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

pub async fn serve(listener: UnixListener, daemon: Daemon) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                let daemon = daemon.clone();
                tokio::spawn(async move {
                    converse(stream, daemon).await.inspect_err(|error| tracing::debug!("socket: {error:#}"))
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
    Ok((!line.is_empty()).then(|| serde_json::from_slice(&line)).transpose()?)
}

async fn converse(stream: UnixStream, daemon: Daemon) -> Result<()> {
    // SAFETY: `geteuid` has no preconditions.
    let peer_is_owner = stream.peer_cred().map_or(true, |peer| [0, unsafe { libc::geteuid() }].contains(&peer.uid()));
    ensure!(peer_is_owner, "refused another user");
    let (reader, mut writer) = stream.into_split();
    let mut reader = BufReader::new(reader);
    let Some(request) = read(&mut reader).await? else {
        daemon.look_again();
        return Ok(());
    };
    let response = match request {
        Request::Attach { version, .. } if version != wire::VERSION => Response::OtherVersion(wire::VERSION.to_owned()),
        Request::Attach { options, .. } => match daemon.attach_caller(serde_json::from_value(options)?) {
            Ok(attachment) => return relay(attachment, reader, writer).await,
            Err(error) => Response::Failed(format!("{error:#}")),
        },
        Request::SlashCommands { room } => Response::SlashCommands(daemon.hub.slash_commands(room)),
        Request::Status => Response::Status(daemon.vitals()),
        Request::AwaitRun { run } => daemon
            .await_run(run)
            .await
            .map_or_else(|error| Response::Failed(format!("{error:#}")), |_: runs::Run| Response::Done),
        Request::Stop => {
            writer.write_all(&wire::line(&Response::Done)?).await?;
            daemon.stop(Some(reader.into_inner().reunite(writer)?.into_std()?), false);
            return Ok(());
        }
        Request::Suspend => {
            daemon.stop(Some(reader.into_inner().reunite(writer)?.into_std()?), true);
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
    writer.write_all(&wire::line(&Response::Attached { room: attachment.subscription.room })?).await?;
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
