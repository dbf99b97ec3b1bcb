//! A TCP connection, direct or through an HTTP or SOCKS proxy.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;
use url::Url;

use super::{Stream, Transport};
use crate::{Fault, Outcome};

const LONGEST_PROXY_ANSWER: usize = 16 << 10;

pub async fn direct(authority: &str) -> Outcome<Stream> {
    let failed = |error| Fault::Passing(format!("cannot reach {authority}: {error}"));
    let stream = TcpStream::connect(authority).await.map_err(failed)?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

pub async fn through(transport: &Transport, proxy: &Url, authority: &str) -> Outcome<Stream> {
    let host = proxy.host_str().unwrap_or_default();
    let stream = direct(&format!("{host}:{}", proxy.port_or_known_default().unwrap_or(1080))).await?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = proxy.password().map(|password| (decode(proxy.username()), decode(password)));
    match proxy.scheme() {
        "http" => http_connect(stream, authority, login).await,
        "https" => http_connect(transport.secure(stream, host).await?, authority, login).await,
        _ => socks(stream, authority, login).await,
    }
}

async fn socks(stream: Stream, authority: &str, login: Option<(String, String)>) -> Outcome<Stream> {
    let tunnel = match login {
        Some((user, password)) => {
            Socks5Stream::connect_with_password_and_socket(stream, authority, &user, &password).await
        }
        None => Socks5Stream::connect_with_socket(stream, authority).await,
    };
    Ok(tunnel.map_err(|error| Fault::Passing(format!("the proxy refused: {error}")))?.into_inner())
}

async fn http_connect(mut stream: Stream, authority: &str, login: Option<(String, String)>) -> Outcome<Stream> {
    let credentials = login.map(|(user, password)| BASE64_STANDARD.encode(format!("{user}:{password}")));
    let header = credentials.map(|encoded| format!("Proxy-Authorization: Basic {encoded}\r\n")).unwrap_or_default();
    stream.write_all(format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{header}\r\n").as_bytes()).await?;
    stream.flush().await?;
    // A byte at a time, since what follows the head belongs to the server's greeting.
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_PROXY_ANSWER {
        head.push(stream.read_u8().await?);
    }
    match String::from_utf8_lossy(&head).split(' ').nth(1).and_then(|status| status.get(..3)?.parse::<u16>().ok()) {
        Some(200..=299) => Ok(stream),
        Some(status) => Err(Fault::Passing(format!("the proxy refused with HTTP {status}"))),
        None => Err(Fault::Passing("the proxy does not speak HTTP; check the `proxy` setting".into())),
    }
}
