//! How each gateway stands, for `status`.

use std::fmt;

use anyhow::Result;
use habitus_config::clock::TimestampSchema;
use habitus_store::Db;
use jiff::Timestamp;
use serde::Serialize;

use super::store::connections;
use crate::faults;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GatewayState {
    Connected,
    Connecting,
    Failing,
    /// No daemon is running.
    Stopped,
}

impl fmt::Display for GatewayState {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Health {
    pub name: String,
    pub state: GatewayState,
    #[schemars(with = "Option<TimestampSchema>")]
    pub since: Option<Timestamp>,
    pub error: Option<String>,
}

impl Health {
    pub fn stopped(gateway: &str) -> Self {
        Self { name: gateway.to_owned(), state: GatewayState::Stopped, since: None, error: None }
    }
}

/// What a gateway's failure is called in `status`.
pub fn fault_subject(gateway: &str) -> String {
    format!("gateway {gateway}")
}

/// As the daemon has recorded it, so it holds only while one is running.
pub fn health(db: &Db, gateway: &str) -> Result<Health> {
    let name = gateway.to_owned();
    if let Some(fault) = faults::find(db, &fault_subject(gateway))? {
        return Ok(Health { name, state: GatewayState::Failing, since: fault.since, error: Some(fault.message) });
    }
    let since = connections::connected_since(db, gateway)?;
    let state = if since.is_some() { GatewayState::Connected } else { GatewayState::Connecting };
    Ok(Health { name, state, since, error: None })
}
