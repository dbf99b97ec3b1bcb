//! The calling end.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use habitus_config::clip;
use habitus_net as net;
use reqwest::header::{self, HeaderValue};
use reqwest::{Response, StatusCode};
use serde_json::Value;
use tokio::io::{AsyncWrite, AsyncWriteExt, Stdin};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use url::Url;

use super::Declined;
use super::query::Query;
use super::wire::{self, FromDaemon, ToDaemon};
use crate::home::OpenHome;
use crate::protocol::{Command, Event, SessionHandle, SessionOptions, SlashCommand};

/// The first leaves the second to a daemon on this machine.
const KEY_VARIABLES: [&str; 2] = ["HABITUS_REMOTE_KEY", "HABITUS_API_KEY"];
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

type Connection = wire::Connection<ToDaemon, FromDaemon>;

/// A daemon on another machine.
#[derive(Clone)]
pub struct Remote {
    pub(super) home: OpenHome,
    /// As it is shown, with no closing slash.
    pub address: String,
    client: reqwest::Client,
    authorization: HeaderValue,
}

impl Remote {
    /// Connects to nothing yet. `home` is this machine's, for the key and the proxy.
    pub fn new(home: OpenHome, address: &str) -> Result<Self> {
        let url = net::parse_address(address).filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("--remote takes an address such as https://agent.example.org or 127.0.0.1:8642")?;
        let key_variable = KEY_VARIABLES[0];
        let address = net::shown(&url);
        ensure!(
            url.username().is_empty() && url.password().is_none() && url.query().is_none(),
            "leave the login and the query out of the address, and put the key in {key_variable}"
        );
        let is_clear = url.scheme() == "http";
        ensure!(
            !is_clear || net::is_loopback(&url),
            "the key would reach {address} unencrypted. Use https:// through a TLS proxy, or an SSH tunnel: \
             `ssh -N -L 8643:127.0.0.1:8642 {}`, then --remote 127.0.0.1:8643",
            url.host_str().unwrap_or_default()
        );
        let key = KEY_VARIABLES.iter().find_map(|name| home.config.env.get(name)).with_context(|| {
            let file = home.config.paths.env_file();
            format!("set {key_variable}, here or in {}, to the HABITUS_API_KEY in the daemon's .env", file.display())
        })?;
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", key.trim()))
            .map_err(|_| anyhow!("{key_variable} has a character that no key has; copy it again"))?;
        authorization.set_sensitive(true);
        // A proxy could read a key that is sent in clear.
        let proxy: Option<Url> =
            if is_clear { None } else { net::Proxies::new(&home.config, None)?.for_url(&url).cloned() };
        Ok(Self { client: net::client_for(&url, proxy.as_ref())?, home, address, authorization })
    }

    pub(super) async fn ask(&self, query: Query) -> Result<Value> {
        match self.call(ToDaemon::Ask(query)).await? {
            (FromDaemon::Answer(answer), _) => Ok(answer),
            _ => Err(self.lost()),
        }
    }

    pub(super) async fn attach(&self, options: SessionOptions) -> Result<SessionHandle> {
        ensure!(options.workdir.to_str().is_some(), "the working folder's name is not Unicode, so it cannot be sent");
        let (FromDaemon::SlashCommands(known), connection) = self.call(ToDaemon::Attach(Box::new(options))).await?
        else {
            return Err(self.lost());
        };
        let (commands, outgoing) = mpsc::unbounded_channel();
        let (incoming, events) = mpsc::unbounded_channel();
        let (changes, known) = watch::channel(known);
        let task = tokio::spawn(self.clone().relay(connection, outgoing, incoming, changes));
        Ok(SessionHandle { commands, events, slash_commands: Arc::new(move || known.borrow().clone()), task })
    }

    async fn relay(
        self,
        Connection { outgoing, mut incoming }: Connection,
        mut commands: mpsc::UnboundedReceiver<Command>,
        events: mpsc::UnboundedSender<Event>,
        slash_commands: watch::Sender<Vec<SlashCommand>>,
    ) {
        let send = async {
            while let Some(command) = commands.recv().await {
                let _ = outgoing.send(ToDaemon::Command(command)).await;
            }
            let _ = outgoing.send(ToDaemon::End).await;
            std::future::pending().await
        };
        let receive = async {
            loop {
                match incoming.recv().await {
                    Some(FromDaemon::Event(event)) => drop(events.send(event)),
                    Some(FromDaemon::SlashCommands(changed)) => drop(slash_commands.send_replace(changed)),
                    last => break matches!(last, Some(FromDaemon::Ended(_))),
                }
            }
        };
        let in_good_order = tokio::select! { never = send => never, ended = receive => ended };
        if !in_good_order {
            let again = format!("habitus --remote {} resume", self.address);
            let text = format!("{}. A turn in progress goes on there, and `{again}` follows it", self.lost());
            let _ = events.send(Event::error(text));
        }
    }

    /// Has the daemon run a command line, and gives its exit status. Its output becomes this process's.
    pub async fn run(&self, arguments: Vec<String>, stdin: Option<Stdin>) -> Result<u8> {
        let Connection { outgoing, mut incoming } = self.connect(ToDaemon::Run(arguments)).await?;
        let feed = async {
            if let Some(stdin) = stdin {
                wire::forward(stdin, ToDaemon::Stdin, &outgoing).await;
            }
            let _ = outgoing.send(ToDaemon::End).await;
            std::future::pending().await
        };
        let show = async {
            let mut stdout = LocalOutput::new(tokio::io::stdout(), io::stdout().is_terminal());
            let mut stderr = LocalOutput::new(tokio::io::stderr(), io::stderr().is_terminal());
            loop {
                match incoming.recv().await {
                    Some(FromDaemon::Stdout(chunk)) => match stdout.write(&chunk.bytes()?).await {
                        // A reader that has left, such as `head`, is no error.
                        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(0),
                        written => written.context("cannot write the result")?,
                    },
                    Some(FromDaemon::Stderr(chunk)) => drop(stderr.write(&chunk.bytes()?).await),
                    Some(FromDaemon::Ended(status)) => {
                        let _ = tokio::join!(stdout.finish(), stderr.finish());
                        return Ok(status);
                    }
                    Some(FromDaemon::Declined(why)) => bail!(why),
                    _ => bail!("{}, and the command may have taken effect", self.lost()),
                }
            }
        };
        tokio::select! { never = feed => never, status = show => status }
    }

    /// Opens a connection, and waits for the first reply.
    async fn call(&self, opening: ToDaemon) -> Result<(FromDaemon, Connection)> {
        let mut connection = self.connect(opening).await?;
        match connection.incoming.recv().await.ok_or_else(|| self.lost())? {
            FromDaemon::Declined(why) => Err(Declined(why).into()),
            reply => Ok((reply, connection)),
        }
    }

    async fn connect(&self, opening: ToDaemon) -> Result<Connection> {
        let request = (self.client.get(format!("{}/v1/remote", self.address)))
            .version(reqwest::Version::HTTP_11)
            .header(header::AUTHORIZATION, self.authorization.clone())
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, generate_key())
            .header(wire::VERSION_HEADER, wire::VERSION);
        let upgrade = async {
            let response = request.send().await.map_err(|error| anyhow!(unreachable(&error)))?;
            if response.status() != StatusCode::SWITCHING_PROTOCOLS {
                bail!(refusal(response).await);
            }
            response.upgrade().await.map_err(|error| anyhow!(unreachable(&error)))
        };
        let upgraded = timeout(CONNECT_TIMEOUT, upgrade).await.unwrap_or_else(|_| Err(anyhow!("it does not answer")));
        let upgraded = upgraded.with_context(|| format!("cannot reach the daemon at {}", self.address))?;
        let connection: Connection = wire::open(upgraded, Role::Client).await;
        connection.outgoing.send(opening).await.map_err(|_| self.lost())?;
        Ok(connection)
    }

    fn lost(&self) -> anyhow::Error {
        anyhow!("the connection to {} was lost", self.address)
    }
}

fn unreachable(error: &reqwest::Error) -> String {
    let cause = net::describe(error);
    if is_certificate_error(error) {
        format!("{cause}; for a private authority, name its certificate in SSL_CERT_FILE")
    } else {
        format!("{cause}; check that it is running, and any tunnel or proxy in between")
    }
}

fn is_certificate_error(error: &(dyn std::error::Error + 'static)) -> bool {
    if let Some(rustls::Error::InvalidCertificate(_)) = error.downcast_ref() {
        return true;
    }
    // An I/O error's `source` skips the error that it wraps.
    match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
        Some(wrapped) => is_certificate_error(wrapped),
        None => error.source().is_some_and(is_certificate_error),
    }
}

async fn refusal(mut response: Response) -> String {
    let status = response.status();
    let body = response.chunk().await.ok().flatten().unwrap_or_default();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    match body["error"]["message"].as_str() {
        _ if status == StatusCode::UNAUTHORIZED => {
            format!("it refused the key; set {} to the HABITUS_API_KEY in the daemon's .env", KEY_VARIABLES[0])
        }
        Some(message) => clip::line(message, 400),
        None => format!("it answered HTTP {status}; check the address, and that any proxy passes WebSockets on"),
    }
}

/// One of this process's outputs. A terminal gets whole lines, with nothing in them that could drive it.
struct LocalOutput<W> {
    writer: W,
    /// For a terminal, the line so far.
    held: Option<Vec<u8>>,
}

impl<W: AsyncWrite + Unpin> LocalOutput<W> {
    fn new(writer: W, is_terminal: bool) -> Self {
        Self { writer, held: is_terminal.then(Vec::new) }
    }

    async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match (&mut self.held, bytes.iter().rposition(|byte| *byte == b'\n')) {
            (None, _) => self.writer.write_all(bytes).await?,
            (Some(held), None) => held.extend(bytes),
            (Some(held), Some(last)) => {
                let (ended, rest) = bytes.split_at(last + 1);
                held.extend(ended);
                let lines = std::mem::replace(held, rest.to_vec());
                self.writer.write_all(clip::printable(&String::from_utf8_lossy(&lines)).as_bytes()).await?;
            }
        }
        self.writer.flush().await
    }

    async fn finish(&mut self) -> io::Result<()> {
        if self.held.as_ref().is_some_and(|held| !held.is_empty()) { self.write(b"\n").await } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn output_is_the_same_however_it_is_cut_and_cannot_drive_a_terminal() {
        let text = "记住\n\x1b]0;title\x07é\nlast";
        let mut random = fastrand::Rng::with_seed(3);
        for is_terminal in [true, false].repeat(50) {
            let mut output = LocalOutput::new(Vec::new(), is_terminal);
            for piece in text.as_bytes().chunks(random.usize(1..9)) {
                output.write(piece).await.unwrap();
            }
            output.finish().await.unwrap();
            let shown = String::from_utf8(output.writer).unwrap();
            assert_eq!(shown, if is_terminal { clip::printable(text) + "\n" } else { text.to_owned() });
            assert_eq!(shown.contains('\x1b'), !is_terminal);
        }
    }
}
