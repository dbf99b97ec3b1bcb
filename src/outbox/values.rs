//! What one gateway keeps across restarts, such as a cursor.

use async_trait::async_trait;
use habitus_gateways::{GatewayError, GatewayHost, GatewayResult, Incoming};
use habitus_store::Db;
use tokio::task::spawn_blocking;

use super::store::values;

/// As a `GatewayHost` it serves a process that only sends: it takes no message, which so stays with the platform.
#[derive(Clone)]
pub struct GatewayValues {
    db: Db,
    gateway: String,
}

impl GatewayValues {
    pub fn of(db: &Db, gateway: &str) -> Self {
        Self { db: db.clone(), gateway: gateway.to_owned() }
    }
}

#[async_trait]
impl GatewayHost for GatewayValues {
    async fn receive(&self, _: Incoming) -> GatewayResult<()> {
        Err(GatewayError::Temporary("only the daemon takes messages".to_owned()))
    }

    fn alive(&self) {}

    fn warn(&self, _: &str, message: Option<&str>) {
        if let Some(message) = message {
            tracing::warn!(gateway = self.gateway, "{message}");
        }
    }

    async fn save(&self, key: &str, value: &str) -> GatewayResult<()> {
        let Self { db, gateway } = self.clone();
        let key = key.to_owned();
        let value = value.to_owned();
        // On another thread, since the adapter's heartbeat shares the caller's task.
        let write = spawn_blocking(move || values::set(&db, &gateway, &key, &value));
        write.await.map_err(local_fault)?.map_err(local_fault)
    }

    async fn load(&self, key: &str) -> GatewayResult<Option<String>> {
        values::get(&self.db, &self.gateway, key).map_err(local_fault)
    }
}

/// Trouble on this machine, such as a full disk.
pub fn local_fault(error: impl std::fmt::Display) -> GatewayError {
    GatewayError::Temporary(format!("{error:#}"))
}
