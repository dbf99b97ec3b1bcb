//! Connecting to an IRC server and signing in.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use habitus_config::clip;
use habitus_config::settings::Tls;
use tokio::io::AsyncWriteExt;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

use super::Irc;
use super::line::Line;
use crate::transport::Stream;
use crate::{GatewayError, GatewayResult};

/// Tags may take 8,191 bytes, and the rest 512.
const LINE_LIMIT: usize = 16 << 10;
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(60);
const SASL_CHUNK: usize = 400;
const NICKS_TRIED: usize = 5;

pub struct Connection {
    lines: FramedRead<Stream, AnyDelimiterCodec>,
    pub nick: String,
    /// Whether the server says which account sent each message.
    pub has_accounts: bool,
}

impl Connection {
    pub async fn open(irc: &Irc) -> GatewayResult<Self> {
        let work = async {
            let mut connection = Self::over(irc.server.connect(&irc.context).await?);
            if irc.server.tls == Tls::Starttls {
                let stream = connection.ask_for_tls().await?;
                connection = Self::over(irc.server.secure(&irc.context, stream).await?);
            }
            connection.sign_in(irc).await?;
            Ok(connection)
        };
        let late = |_| GatewayError::Temporary("the server did not let the bot in within a minute".into());
        tokio::time::timeout(SIGN_IN_TIMEOUT, work).await.map_err(late)?
    }

    fn over(stream: Stream) -> Self {
        let codec = AnyDelimiterCodec::new_with_max_length(vec![b'\n'], vec![], LINE_LIMIT);
        Self { lines: FramedRead::new(stream, codec), nick: String::new(), has_accounts: false }
    }

    /// Can be cancelled without losing a line.
    pub async fn read(&mut self) -> GatewayResult<Line> {
        match self.lines.next().await.map(|line| line.map(|bytes| Line::parse(&bytes))) {
            Some(Ok(line)) if line.command == "ERROR" => {
                Err(GatewayError::Temporary(format!("the server hung up: {}", reason(&line))))
            }
            Some(Ok(line)) => Ok(line),
            _ => Err(GatewayError::Temporary("the connection was closed".into())),
        }
    }

    pub async fn write(&mut self, command: &str) -> GatewayResult<()> {
        let line = command.replace(['\r', '\n', '\0'], " ") + "\r\n";
        self.lines.get_mut().write_all(line.as_bytes()).await?;
        Ok(self.lines.get_mut().flush().await?)
    }

    async fn ask_for_tls(mut self) -> GatewayResult<Stream> {
        // Asked first, since a server without it may not answer STARTTLS at all.
        self.write("CAP LS 302").await?;
        let mut is_offered = false;
        loop {
            let line = self.read().await?;
            is_offered |= line.command == "CAP" && line.last().split(' ').any(|name| name == "tls");
            match line.command.as_str() {
                "CAP" if line.param(2) == "*" => {}
                "CAP" if is_offered => self.write("STARTTLS").await?,
                "670" => return Ok(self.lines.into_inner()),
                "CAP" | "691" | "421" | "451" => {
                    return Err(GatewayError::Setup(
                        "the server has no TLS on this port; use 6697, or set `tls: off`".into(),
                    ));
                }
                _ => {}
            }
        }
    }

    async fn sign_in(&mut self, irc: &Irc) -> GatewayResult<()> {
        self.nick.clone_from(&irc.nick);
        self.write("CAP LS 302").await?;
        if let Some(password) = &irc.server_password {
            self.write(&format!("PASS :{password}")).await?;
        }
        self.write(&format!("NICK {}", irc.nick)).await?;
        self.write("USER habitus 0 * :Habitus").await?;
        let mut wanted = Vec::new();
        let mut is_logged_in = false;
        loop {
            let line = self.read().await?;
            match (line.command.as_str(), line.param(1)) {
                ("PING", _) => self.write(&format!("PONG :{}", line.last())).await?,
                ("CAP", "LS") => {
                    let offers = |name: &&str| line.last().split(' ').any(|it| it.split('=').next() == Some(*name));
                    let sasl = irc.password.as_ref().map(|_| "sasl");
                    wanted.extend(["account-tag", "message-tags"].into_iter().chain(sasl).filter(offers));
                    match (line.param(2), wanted.is_empty()) {
                        ("*", _) => {}
                        (_, true) => self.write("CAP END").await?,
                        (_, false) => self.write(&format!("CAP REQ :{}", wanted.join(" "))).await?,
                    }
                }
                ("CAP", "ACK") => {
                    self.has_accounts = wanted.contains(&"account-tag");
                    self.write(if wanted.contains(&"sasl") { "AUTHENTICATE PLAIN" } else { "CAP END" }).await?;
                }
                ("CAP", "NAK") => self.write("CAP END").await?,
                ("AUTHENTICATE", _) => self.authenticate(irc).await?,
                ("903", _) => {
                    is_logged_in = true;
                    self.write("CAP END").await?;
                }
                ("902" | "904" | "905", _) => {
                    return Err(setup_error(&line, "check `login` and the account's password"));
                }
                ("464", _) => return Err(setup_error(&line, "check the server's password, in `token_env`")),
                ("432", _) => return Err(setup_error(&line, "set `user` to a nick that it takes")),
                // The last connection's nick stays taken until the server notices that it is gone.
                ("433" | "436" | "437", _) if self.nick.len() < irc.nick.len() + NICKS_TRIED => {
                    self.nick.push('_');
                    self.write(&format!("NICK {}", self.nick)).await?;
                }
                ("433" | "436" | "437", _) => return Err(GatewayError::Temporary("the nick is taken".into())),
                ("001", _) => {
                    self.nick = line.param(0).to_owned();
                    let lacks_sasl = irc.password.is_some() && !is_logged_in;
                    let warning = "the server offers no SASL, so the bot is not logged in to its account";
                    irc.context.host.warn("account", lacks_sasl.then_some(warning));
                    return Ok(());
                }
                _ => {}
            }
        }
    }

    async fn authenticate(&mut self, irc: &Irc) -> GatewayResult<()> {
        let Some(password) = &irc.password else { return Ok(()) };
        let login = irc.context.settings.login.as_ref().unwrap_or(&irc.nick);
        let encoded = BASE64_STANDARD.encode(format!("\0{login}\0{password}"));
        for chunk in encoded.as_bytes().chunks(SASL_CHUNK) {
            self.write(&format!("AUTHENTICATE {}", String::from_utf8_lossy(chunk))).await?;
        }
        if encoded.len() % SASL_CHUNK == 0 { self.write("AUTHENTICATE +").await } else { Ok(()) }
    }
}

pub fn reason(line: &Line) -> String {
    clip::line(line.last(), 200)
}

fn setup_error(line: &Line, fix: &str) -> GatewayError {
    GatewayError::Setup(format!("the server says \"{}\"; {fix}", reason(line)))
}
