//! A SOCKS proxy on loopback, through which our Chromium makes every connection. So the guard holds for redirects,
//! frames, workers and WebSockets alike, and the address that was checked is the one that is used.

use std::net::{Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result, bail, ensure};
use habitus_net::tunnel;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::tools::web::guard::{Guard, Route};

const VERSION: u8 = 5;
const CONNECT: u8 = 1;
const NO_LOGIN: u8 = 0;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;
const MOST_CONNECTIONS: usize = 256;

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
    let (command, host, port) = read_request(&mut client).await?;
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
    ensure!(proxy.scheme() != "https", "the browser cannot use a proxy over https");
    let mut stream = TcpStream::connect(tunnel::proxy_address(&proxy)).await?;
    tunnel::open(&mut stream, &proxy, &format!("{host}:{port}")).await?;
    Ok(stream)
}

/// The command, host and port of a SOCKS request.
async fn read_request(stream: &mut TcpStream) -> Result<(u8, String, u16)> {
    let [_, command, _, kind] = stream.read_u32().await?.to_be_bytes();
    let host = match kind {
        IPV4 => Ipv4Addr::from_bits(stream.read_u32().await?).to_string(),
        IPV6 => Ipv6Addr::from_bits(stream.read_u128().await?).to_string(),
        NAME => String::from_utf8(read_counted(stream).await?)?,
        _ => bail!("not SOCKS"),
    };
    Ok((command, host, stream.read_u16().await?))
}

async fn read_counted(stream: &mut TcpStream) -> Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}
