//! A `HOST[:PORT]` setting, and how that server is secured.

use habitus_config::settings::Tls;

use crate::transport::Stream;
use crate::{Context, GatewayError, GatewayResult};

/// The ports of IMAP, SMTP and IRC on which a connection starts in the clear.
const STARTTLS_PORTS: [u16; 5] = [143, 25, 587, 2525, 6667];

pub struct ServerAddress {
    pub host: String,
    pub port: u16,
    pub tls: Tls,
}

impl ServerAddress {
    /// TLS is left out only where the settings say so.
    pub fn from_setting(
        context: &Context,
        key: &str,
        setting: &Option<String>,
        usual_port: u16,
    ) -> GatewayResult<Self> {
        let text = context.required(key, setting)?;
        let wrong = || GatewayError::Setup(format!("set gateways.{}.{key} to HOST or HOST:PORT", context.name));
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().map_err(|_| wrong())?),
            None => (text.as_str(), usual_port),
        };
        url::Host::parse(host).map_err(|_| wrong())?;
        let usual = if STARTTLS_PORTS.contains(&port) { Tls::Starttls } else { Tls::Implicit };
        Ok(Self { host: host.to_owned(), port, tls: context.settings.tls.unwrap_or(usual) })
    }

    /// With STARTTLS, the caller has yet to ask for it.
    pub async fn connect(&self, context: &Context) -> GatewayResult<Stream> {
        let stream = context.transport.connect(&self.host, self.port).await?;
        if self.tls == Tls::Implicit { self.secure(context, stream).await } else { Ok(stream) }
    }

    pub async fn secure(&self, context: &Context, stream: Stream) -> GatewayResult<Stream> {
        context.transport.secure(stream, &self.host).await.map_err(|error| match error {
            GatewayError::Temporary(why) => {
                GatewayError::Temporary(format!("TLS with {}:{} failed: {why}", self.host, self.port))
            }
            other => other,
        })
    }
}
