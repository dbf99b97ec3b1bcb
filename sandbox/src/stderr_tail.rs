//! The end of what a child wrote to stderr, which usually says why it died.

use std::sync::Arc;
use std::time::Duration;

use habitus_config::{Secrets, clip};
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::watch;

const KEPT_BYTES: usize = 8_192;
const SHOWN_BYTES: usize = 600;
/// A child that has just failed may not have finished saying so.
const WAIT: Duration = Duration::from_secs(2);

pub struct StderrTail {
    kept: watch::Receiver<Vec<u8>>,
    secrets: Arc<Secrets>,
}

impl StderrTail {
    /// Also keeps the pipe empty, so that a talkative child never blocks.
    pub fn of(stderr: Option<ChildStderr>, secrets: Arc<Secrets>) -> Self {
        let (kept, receiver) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let Some(mut stderr) = stderr else { return };
            let mut buffer = vec![0; KEPT_BYTES];
            while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
                kept.send_modify(|kept| {
                    kept.extend(&buffer[..count]);
                    kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
                });
            }
        });
        Self { kept: receiver, secrets }
    }

    /// To end a message with; empty if the child said nothing.
    pub async fn quote(&self) -> String {
        let mut kept = self.kept.clone();
        tokio::time::timeout(WAIT, kept.wait_for(|_| false)).await.ok();
        let text = clip::printable(&self.secrets.mask(&String::from_utf8_lossy(&kept.borrow())));
        match clip::tail(text.trim(), SHOWN_BYTES) {
            "" => String::new(),
            words => format!(". It said: {words}"),
        }
    }
}
