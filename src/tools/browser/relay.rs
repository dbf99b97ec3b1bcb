//! A SOCKS proxy on loopback, through which our Chromium makes every connection. So the guard holds for redirects,
//! frames, workers and WebSockets alike, and the address that was checked is the one that is used.

use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

use crate::tools::web::guard::{Guard, Route};

const VERSION: u8 = 5;
const CONNECT: u8 = 1;
const NO_LOGIN: u8 = 0;
const PASSWORD_LOGIN: u8 = 2;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;
const MOST_CONNECTIONS: usize = 256;
const LONGEST_PROXY_ANSWER: usize = 16_384;

/// Gives the port.
pub async fn start(guard: Guard, tasks: &mut JoinSet<()>) -> Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
    let port = listener.local_addr()?.port();
    tasks.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            if connections.len() < MOST_CONNECTIONS {
                connections.spawn(serve(client, guard.clone()));
            }
        }
    });
    Ok(port)
}

async fn serve(mut client: TcpStream, guard: Guard) -> Result<()> {
    ensure!(client.read_u8().await? == VERSION);
    read_counted(&mut client).await?;
    client.write_all(&[VERSION, NO_LOGIN]).await?;
    let (command, host, port) = read_message(&mut client).await?;
    ensure!(command == CONNECT);
    let server = connect(&guard, &host, port).await.inspect_err(|error| tracing::debug!("browser: {error:#}"));
    client.write_all(&[VERSION, server.is_err().into(), 0, IPV4, 0, 0, 0, 0, 0, 0]).await?;
    let mut server = server?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

async fn connect(guard: &Guard, host: &str, port: u16) -> Result<TcpStream> {
    let host = url::Host::parse(&if host.contains(':') { format!("[{host}]") } else { host.to_owned() })?;
    let scheme = if port == 80 { "http" } else { "https" };
    let proxy = match guard.check(&format!("{scheme}://{host}:{port}").parse()?).await? {
        Route::Direct(addresses) => return Ok(TcpStream::connect(&*addresses).await?),
        Route::Proxy(proxy) => proxy,
    };
    let proxy_host = proxy.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let mut stream = TcpStream::connect((proxy_host, proxy.port_or_known_default().unwrap_or(1080))).await?;
    match proxy.scheme() {
        "http" => through_http(&mut stream, &proxy, &format!("{host}:{port}")).await?,
        "socks5" | "socks5h" => {
            through_socks(&mut stream, &proxy, host.to_string().trim_matches(['[', ']']), port).await?
        }
        other => bail!("the browser cannot use a proxy over {other}"),
    }
    Ok(stream)
}

fn login(proxy: &Url) -> Option<[Vec<u8>; 2]> {
    let parts = [proxy.username(), proxy.password().unwrap_or_default()];
    (!proxy.username().is_empty()).then(|| parts.map(|part| percent_decode_str(part).collect()))
}

async fn through_http(stream: &mut TcpStream, proxy: &Url, target: &str) -> Result<()> {
    let login = login(proxy)
        .map(|parts| format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(parts.join(&b':'))));
    let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", login.unwrap_or_default());
    stream.write_all(request.as_bytes()).await?;
    let mut answer = Vec::new();
    while !answer.ends_with(b"\r\n\r\n") && answer.len() < LONGEST_PROXY_ANSWER {
        answer.push(stream.read_u8().await?);
    }
    ensure!(
        answer.split(|byte| *byte == b' ').nth(1).is_some_and(|status| status.starts_with(b"2")),
        "the proxy refused"
    );
    Ok(())
}

async fn through_socks(stream: &mut TcpStream, proxy: &Url, host: &str, port: u16) -> Result<()> {
    let counted = |bytes: &[u8]| anyhow::Ok([&[u8::try_from(bytes.len())?], bytes].concat());
    stream.write_all(&[VERSION, 2, NO_LOGIN, PASSWORD_LOGIN]).await?;
    if stream.read_u16().await?.to_be_bytes() != [VERSION, NO_LOGIN] {
        let [user, password] = login(proxy).context("the proxy wants a password")?;
        stream.write_all(&[vec![1], counted(&user)?, counted(&password)?].concat()).await?;
        ensure!(stream.read_u16().await?.to_be_bytes()[1] == 0, "the proxy refused its password");
    }
    let request = [vec![VERSION, CONNECT, 0, NAME], counted(host.as_bytes())?, port.to_be_bytes().into()];
    stream.write_all(&request.concat()).await?;
    ensure!(read_message(stream).await?.0 == 0, "the proxy refused");
    Ok(())
}

/// A request or a reply, which have one shape: a command or a status, a host and a port.
async fn read_message(stream: &mut TcpStream) -> Result<(u8, String, u16)> {
    let [_, code, _, kind] = stream.read_u32().await?.to_be_bytes();
    let host = match kind {
        IPV4 => Ipv4Addr::from_bits(stream.read_u32().await?).to_string(),
        IPV6 => Ipv6Addr::from_bits(stream.read_u128().await?).to_string(),
        NAME => String::from_utf8(read_counted(stream).await?)?,
        _ => bail!("not SOCKS"),
    };
    Ok((code, host, stream.read_u16().await?))
}

async fn read_counted(stream: &mut TcpStream) -> Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}
