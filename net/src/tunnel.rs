//! A TCP connection through an HTTP or SOCKS proxy, for protocols that the HTTP client does not speak.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_socks::tcp::Socks5Stream;
use url::Url;

const SOCKS_PORT: u16 = 1080;
const LONGEST_RESPONSE: usize = 16 << 10;

struct Credentials {
    user: String,
    password: String,
}

/// The `HOST:PORT` at which a proxy listens.
pub fn proxy_address(proxy: &Url) -> String {
    format!("{}:{}", proxy.host_str().unwrap_or_default(), proxy.port_or_known_default().unwrap_or(SOCKS_PORT))
}

/// Asks `proxy`, to which `stream` is connected, to carry that stream on to `target`, a `HOST:PORT`.
/// For an `https` proxy, the caller has already started TLS on the stream.
pub async fn open(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), proxy: &Url, target: &str) -> io::Result<()> {
    let credentials = credentials(proxy);
    match proxy.scheme() {
        "http" | "https" => http_connect(stream, target, credentials).await,
        _ => socks_connect(stream, target, credentials).await,
    }
}

fn credentials(proxy: &Url) -> Option<Credentials> {
    if proxy.username().is_empty() && proxy.password().is_none() {
        return None;
    }
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some(Credentials { user: decode(proxy.username()), password: decode(proxy.password().unwrap_or_default()) })
}

async fn socks_connect(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    target: &str,
    credentials: Option<Credentials>,
) -> io::Result<()> {
    let connected = match credentials {
        // SOCKS has no login without a password.
        Some(Credentials { user, password }) if !password.is_empty() => {
            Socks5Stream::connect_with_password_and_socket(stream, target, &user, &password).await
        }
        _ => Socks5Stream::connect_with_socket(stream, target).await,
    };
    match connected {
        Ok(_) => Ok(()),
        Err(error) => Err(io::Error::other(format!("the proxy refused: {error}"))),
    }
}

async fn http_connect(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    target: &str,
    credentials: Option<Credentials>,
) -> io::Result<()> {
    let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
    if let Some(Credentials { user, password }) = credentials {
        let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
        request += &format!("Proxy-Authorization: Basic {encoded}\r\n");
    }
    request += "\r\n";
    stream.write_all(request.as_bytes()).await?;
    stream.flush().await?;

    // A byte at a time, since what follows the head belongs to the server's greeting.
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_RESPONSE {
        head.push(stream.read_u8().await?);
    }
    match http_status(&String::from_utf8_lossy(&head)) {
        Some(200..=299) => Ok(()),
        Some(status) => Err(io::Error::other(format!("the proxy refused with HTTP {status}"))),
        None => Err(io::Error::other("the proxy does not speak HTTP; check the `proxy` setting")),
    }
}

fn http_status(head: &str) -> Option<u16> {
    head.split(' ').nth(1)?.get(..3)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays a proxy that expects each request in turn and answers it. Gives what is left to read in the tunnel.
    async fn tunnel(proxy: &str, target: &str, exchanges: &[(&[u8], &[u8])]) -> io::Result<String> {
        let (mut client, mut server) = tokio::io::duplex(1024);
        let play = async move {
            for (expected, answer) in exchanges {
                let mut request = vec![0; expected.len()];
                server.read_exact(&mut request).await.unwrap();
                assert_eq!(request.escape_ascii().to_string(), expected.escape_ascii().to_string());
                server.write_all(answer).await.unwrap();
            }
        };
        let proxy = proxy.parse().unwrap();
        let (opened, ()) = tokio::join!(open(&mut client, &proxy, target), play);
        opened?;
        let mut rest = String::new();
        client.read_to_string(&mut rest).await?;
        Ok(rest)
    }

    #[tokio::test]
    async fn an_http_proxy_gets_the_password_and_the_servers_greeting_is_not_lost() {
        let request = b"CONNECT a.test:25 HTTP/1.1\r\nHost: a.test:25\r\nProxy-Authorization: Basic dTpwQA==\r\n\r\n";
        let answered = async |answer| tunnel("http://u:p%40@proxy.test", "a.test:25", &[(request, answer)]).await;
        assert_eq!(answered(b"HTTP/1.1 200 OK\r\n\r\n220 hello").await.unwrap(), "220 hello");
        let refused = answered(b"HTTP/1.1 407 No\r\n\r\n").await.unwrap_err();
        assert_eq!(refused.to_string(), "the proxy refused with HTTP 407");
        assert!(answered(b"SSH-2.0\r\n\r\n").await.unwrap_err().to_string().contains("does not speak HTTP"));
    }

    #[tokio::test]
    async fn a_socks_proxy_gets_the_password_and_the_name() {
        let exchanges: [(&[u8], &[u8]); 3] = [
            (b"\x05\x02\0\x02", b"\x05\x02"),
            (b"\x01\x01u\x02p@", b"\x01\0"),
            (b"\x05\x01\0\x03\x06a.test\0\x19", b"\x05\0\0\x01\0\0\0\0\0\x00220 hello"),
        ];
        assert_eq!(tunnel("socks5h://u:p%40@proxy.test", "a.test:25", &exchanges).await.unwrap(), "220 hello");
    }

    #[tokio::test]
    async fn a_socks_proxy_can_refuse() {
        let exchanges: [(&[u8], &[u8]); 2] =
            [(b"\x05\x01\0", b"\x05\0"), (b"\x05\x01\0\x01\x7f\0\0\x01\0\x19", b"\x05\x02\0\x01\0\0\0\0\0\0")];
        let refused = tunnel("socks5://proxy.test", "127.0.0.1:25", &exchanges).await.unwrap_err();
        assert!(refused.to_string().starts_with("the proxy refused"), "{refused}");
    }
}
