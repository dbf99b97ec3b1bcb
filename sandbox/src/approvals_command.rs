//! The slash command `/approvals`.

use anyhow::{Context, Result, bail, ensure};
use habitus_config::clip;

use crate::Sandbox;
use crate::store::{Approval, ApprovalId, Lifetime};

impl Sandbox {
    /// Lists the standing approvals, after taking back any that `arguments` names.
    pub fn review_approvals(&self, arguments: &str) -> Result<String> {
        ensure!(self.is_owners(), "only the owner can see and change approvals");
        let arguments = arguments.to_lowercase();
        let words: Vec<&str> = arguments.split_whitespace().collect();
        match words[..] {
            [] => {}
            ["revoke", "all"] => self.revoke(None)?,
            ["revoke", number] => {
                let number = number.parse().context("give a number from /approvals, or `all`")?;
                self.revoke(Some(ApprovalId(number)))?;
            }
            _ => bail!("use /approvals, /approvals revoke NUMBER or /approvals revoke all"),
        }
        let lines: Vec<String> = self.approvals.list()?.iter().map(line).collect();
        Ok(if lines.is_empty() { "No standing approvals.".to_owned() } else { lines.join("\n") })
    }

    fn revoke(&self, id: Option<ApprovalId>) -> Result<()> {
        let removed = self.approvals.remove(id)?;
        ensure!(removed > 0, "there is no such approval; /approvals lists them");
        Ok(())
    }
}

fn line(approval: &Approval) -> String {
    let lifetime = match approval.lifetime {
        Lifetime::Session => "session",
        Lifetime::Always => "always",
    };
    format!("{:>3}  {lifetime:7}  {}", approval.id.0, clip::line(&approval.what, 200))
}
