//! Reaching the NATS server, with whatever credentials and certificates the settings name.

use std::error::Error;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::{Client, ConnectError, ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use habitus_config::{Config, expand_tilde, text};
use percent_encoding::percent_decode_str;
use tokio::sync::watch;

const LARGEST_CREDENTIALS: u64 = 64 << 10;

pub fn is_configured(config: &Config) -> bool {
    config.settings.workers.url.as_ref().is_some_and(|url| !url.trim().is_empty())
}

/// Once it has connected it reconnects for ever, and the receiver changes each time that it has.
pub(super) async fn connect(config: &Config) -> Result<(Client, watch::Receiver<()>)> {
    ensure!(is_configured(config), "no NATS server is set; run `habitus config set workers.url nats://HOST:4222`");
    let urls = config.settings.workers.url.as_deref().unwrap_or_default().split(',');
    let servers: Vec<ServerAddr> = urls
        .map(|url| url.trim().parse())
        .collect::<Result<_, _>>()
        .map_err(|_| anyhow!("workers.url is not an address like nats://HOST:4222 or tls://HOST:4222"))?;
    let address = format!("{}:{}", servers[0].host(), servers[0].port());
    let (connected, connections) = watch::channel(());
    let options = with_certificates(config, with_login(config, &servers[0])?)?
        .name("habitus")
        .max_reconnects(None)
        .ping_interval(Duration::from_secs(15))
        .reconnect_delay_callback(|tries| Duration::from_millis(100 * tries.saturating_sub(1).min(20) as u64))
        .event_callback(move |event| {
            match event {
                Event::Connected => connected.send_replace(()),
                Event::Closed | Event::Draining => {}
                event => tracing::warn!("NATS: {event}"),
            }
            std::future::ready(())
        });
    let client = options.connect(servers).await.map_err(|error| {
        let fix = match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                "check workers.user and its password, the token, or workers.credentials_file"
            }
            _ if is_about_tls(&error) => "check that the server uses TLS, and workers.ca_file, cert_file and key_file",
            _ => "check that it is running, and workers.url",
        };
        anyhow!("cannot connect to NATS at {address} ({}); {fix}", config.secrets.mask(&error.to_string()))
    })?;
    Ok((client, connections))
}

/// A refused certificate or an alert comes from the TLS layer as invalid data.
fn is_about_tls(error: &ConnectError) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    error.kind() == ConnectErrorKind::Tls || cause.is_some_and(|cause| cause.kind() == io::ErrorKind::InvalidData)
}

/// The file that a setting names, if it names one.
fn file(config: &Config, setting: &str, path: &Option<PathBuf>) -> Result<Option<PathBuf>> {
    let Some(path) = path.as_ref().map(|path| config.paths.root().join(expand_tilde(path))) else {
        return Ok(None);
    };
    ensure!(path.is_file(), "there is no file {}; check workers.{setting}", path.display());
    Ok(Some(path))
}

fn with_login(config: &Config, server: &ServerAddr) -> Result<ConnectOptions> {
    let settings = &config.settings.workers;
    let options = ConnectOptions::new();
    if let Some(path) = file(config, "credentials_file", &settings.credentials_file)? {
        let credentials = text::read(&path, LARGEST_CREDENTIALS)?;
        return options.credentials(&credentials).with_context(|| format!("{} is not a .creds file", path.display()));
    }
    let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let password = server.password().map(decoded).or_else(|| config.env.get(&settings.password_env));
    if let Some(user) = settings.user.clone().or(server.username().map(decoded)) {
        let variable = &settings.password_env;
        let missing = || format!("the NATS user {user} has no password; run `habitus config set {variable} …`");
        let password = password.with_context(missing)?;
        return Ok(options.user_and_password(user, password));
    }
    Ok(match (config.env.get(&settings.nkey_env), config.env.get(&settings.token_env)) {
        (Some(seed), _) => options.nkey(seed),
        (None, Some(token)) => options.token(token),
        (None, None) => options,
    })
}

/// Naming a certificate makes TLS a must, so that a server without it gets no credentials.
fn with_certificates(config: &Config, mut options: ConnectOptions) -> Result<ConnectOptions> {
    let settings = &config.settings.workers;
    if let Some(authority) = file(config, "ca_file", &settings.ca_file)? {
        options = options.add_root_certificates(authority).require_tls(true);
    }
    match (file(config, "cert_file", &settings.cert_file)?, file(config, "key_file", &settings.key_file)?) {
        (Some(certificate), Some(key)) => Ok(options.add_client_certificate(certificate, key).require_tls(true)),
        (None, None) => Ok(options),
        _ => Err(anyhow!("set workers.cert_file and workers.key_file together")),
    }
}
