//! `habitus tool`, `ask` and `send` outside a script, where they act as the owner.

use std::path::PathBuf;

use anyhow::{Result, bail};
use habitus_memory::OWNER;
use habitus_memory::journal::{Kind, Session};
use tokio_util::sync::CancellationToken;

use super::wire::Request;
use super::{ScriptLimits, ScriptServer};
use crate::agent::Meter;
use crate::home::OpenHome;
use crate::outbox::{self, Outgoing};

/// Gives the request's raw result. A message is delivered at once, and it is an error if it has to wait.
pub async fn handle_as_owner(home: &OpenHome, meter: &Meter, workdir: PathBuf, request: Request) -> Result<Vec<u8>> {
    let caller = Session::stand_in(Kind::Conversation, OWNER, workdir);
    let title = "From the command line".to_owned();
    let mut server = ScriptServer::new(home, meter, &caller, title, &CancellationToken::new());
    server.limits = ScriptLimits::none();
    let result = server.handle(request).await?;
    for (target, text) in server.finish().sends {
        let (text, files) = outbox::split_media(&text, &caller.workdir, |_| true)?;
        let message =
            Outgoing { person: OWNER, sender: "habitus send", run: None, ok: true, text: &text, files: &files };
        let id = home.db.write_synced(|transaction| outbox::enqueue(transaction, &target, &message))?;
        if let outbox::DeliveryStatus::Waiting(why) = outbox::wait_for_delivery(home, id).await? {
            let next =
                if home.daemon_is_up() { "the daemon keeps trying" } else { "goes out after `habitus daemon start`" };
            bail!("delivery to {target}: {why}. It stays in the outbox, and {next}");
        }
    }
    Ok(result)
}
