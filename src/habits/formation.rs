//! How the outer loop reaches habits, which it does not import.

use anyhow::Result;
use async_trait::async_trait;
use habitus_memory::journal::{Session, TurnId};
use tokio_util::sync::CancellationToken;

use super::advance;
use crate::agent::Meter;
use crate::home::OpenHome;
use crate::learning::work::Work;
use crate::learning::{Curator, HabitFormation};

pub struct Formation;

#[async_trait]
impl HabitFormation for Formation {
    fn is_due(&self, curator: &Curator, session: &Session, work: &Work) -> Result<bool> {
        advance::is_due(curator, session, work)
    }

    async fn advance(
        &self,
        home: &OpenHome,
        meter: &Meter,
        session: &Session,
        turn: TurnId,
        cancel: &CancellationToken,
    ) -> Result<Vec<String>> {
        advance::advance(home, meter, session, turn, cancel).await
    }
}
