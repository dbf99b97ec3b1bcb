//! The one gate: whatever the mode does not allow is put to the owner.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use habitus_config::clip;
use habitus_config::settings::GuestTool;
use habitus_memory::OWNER;
use rusqlite::params;
use serde_json::json;

use super::paths::resolve;
use super::{Access, Mode, Sandbox};
use crate::agent::TurnContext;
use crate::link::Attendance;
use crate::protocol::{Decision, Event, Grant};

const WRITE_KEY: &str = "write in ";

/// A side effect that is about to happen.
pub struct Action {
    /// The lowest mode in which it needs no approval.
    pub needs: Mode,
    /// What the owner is asked to allow.
    pub what: String,
    /// What forbids it. If empty, the mode is named.
    pub rule: String,
    /// An approval for the session, or for always, covers every action with this key.
    pub key: String,
}

/// Tells whoever reads of an unattended run later what would have let it go on.
pub(super) fn offer(grant: Grant, turn: &TurnContext) {
    if turn.link.attendance() == Attendance::Unattended {
        turn.link.emit(Event::Denied { grant });
    }
}

impl Sandbox {
    /// Passes if the mode or the owner allows the action. The error names the rule.
    pub async fn permit(&self, action: Action, turn: &TurnContext) -> Result<()> {
        let granted = |tool| self.home.settings.grants(&self.session.person, tool);
        let may_act = self.is_owners() || GuestTool::LOCAL.into_iter().any(granted) || granted(GuestTool::Browser);
        ensure!(may_act, "refused: only the owner's sessions may {}", action.what);
        if self.mode() >= action.needs { Ok(()) } else { self.ask(action, turn).await }
    }

    /// What the owner has allowed for always holds only in their own sessions.
    fn is_owners(&self) -> bool {
        self.session.person == OWNER
    }

    pub(super) async fn ask(&self, action: Action, turn: &TurnContext) -> Result<()> {
        let _asking = self.asking.lock().await;
        if self.is_approved(&action.key)? {
            return Ok(());
        }
        let mask = |text: &str| self.home.secrets.mask(text).into_owned();
        let what = mask(&action.what);
        let rule = if action.rule.is_empty() { format!("sandbox.mode is {}", self.mode()) } else { mask(&action.rule) };
        let answer = turn.cancel.run_until_cancelled(turn.link.approve(what.clone(), rule.clone())).await;
        let decision = answer.context("stopped while waiting for approval")?;
        turn.trace("approval", json!({"action": what, "rule": rule, "decision": decision}));
        let root = match decision {
            None => bail!("refused, since nobody is here to approve it. The rule: {rule}"),
            Some(Decision::Deny) => bail!("the user refused; do not try another way round. The rule: {rule}"),
            Some(Decision::Once) => return Ok(()),
            Some(Decision::Session) => Some(self.session.root),
            Some(Decision::Always) => (!self.is_owners()).then_some(self.session.root),
        };
        let insert = "INSERT INTO approvals (root, key, what) VALUES (?, ?, ?)";
        self.home.db.write(|db| Ok(db.execute(insert, params![root, mask(&action.key), what]).map(drop)?))
    }

    pub(super) fn is_approved(&self, key: &str) -> Result<bool> {
        let query = "SELECT 1 FROM approvals WHERE key = ? AND (root IS NULL AND ? OR root = ?)";
        let key = self.home.secrets.mask(key);
        self.home
            .db
            .read(|db| Ok(db.prepare_cached(query)?.exists(params![key, self.is_owners(), self.session.root])?))
    }

    pub(super) fn approved_folders(&self) -> Result<Vec<PathBuf>> {
        let query = "SELECT key FROM approvals WHERE key GLOB ?1 || '*' AND (root IS NULL AND ?2 OR root = ?3)";
        self.home.db.read(|db| {
            let mut statement = db.prepare_cached(query)?;
            let keys = statement
                .query_map(params![WRITE_KEY, self.is_owners(), self.session.root], |row| row.get::<_, String>(0))?;
            keys.map(|key| Ok(key?.trim_start_matches(WRITE_KEY).into())).collect()
        })
    }

    /// Where a path that a file tool wants to read really leads, if it may be read.
    pub fn readable(&self, path: &str) -> Result<PathBuf> {
        let real = resolve(&self.absolute(path)?)?.path;
        // File tools run inside the agent, so /proc would show them its memory and environment.
        ensure!(!real.starts_with("/proc"), "refused: file tools do not open /proc; use the terminal");
        let hidden = self.mode() < Mode::Full && self.policy()?.access(&real) == Access::Hidden;
        ensure!(!hidden, "refused: {path} is hidden. The rule: {}", self.rule_for_secrets());
        Ok(real)
    }

    /// The same for a file to write. One outside the writable folders needs approval.
    pub async fn writable(&self, path: &str, turn: &TurnContext) -> Result<PathBuf> {
        let real = self.readable(path)?;
        let policy = self.policy()?;
        if self.mode() == Mode::Full || policy.access(&real) == Access::Write {
            return Ok(real);
        }
        let skills = resolve(&self.home.paths.skills())?.path;
        ensure!(
            !real.starts_with(self.home.paths.root()) && !real.starts_with(skills),
            "refused: {path} is in the agent's home. The rule: skills and memory change only through their own tools"
        );
        if policy.is_protected(&real) {
            let what = format!("change {}", real.display());
            let rule = "start-up files, programs and what sandbox.readable lists are read-only".to_owned();
            self.permit(Action { needs: Mode::Full, key: what.clone(), what, rule }, turn).await?;
        } else {
            let (folder, name) = (real.parent().unwrap_or(&real), real.file_name().unwrap_or_default());
            self.permit_writing(folder, &format!("change {}", name.display()), turn).await?;
        }
        Ok(real)
    }

    pub(super) async fn permit_writing(&self, folder: &Path, purpose: &str, turn: &TurnContext) -> Result<()> {
        let key = format!("{WRITE_KEY}{}", folder.display());
        let what = format!("{key}, to {purpose}");
        let permitted = self.permit(Action { needs: Mode::Full, what, rule: self.rule_for_writing(), key }, turn).await;
        permitted.inspect_err(|_| offer(Grant::Folder(folder.to_owned()), turn))
    }

    pub(super) fn rule_for_writing(&self) -> String {
        match self.mode() {
            Mode::ReadOnly => "sandbox.mode is read_only, so only $TMPDIR can be written".to_owned(),
            mode => format!(
                "sandbox.mode is {mode}, so only the working folder, $TMPDIR and sandbox.writable can be written"
            ),
        }
    }

    pub(super) fn rule_for_secrets(&self) -> String {
        format!("sandbox.mode is {}, so the agent's home, the user's keys and sandbox.hidden are hidden", self.mode())
    }

    /// `/approvals`: lists the standing approvals, after taking back any that `arguments` names.
    pub fn review_approvals(&self, arguments: &str) -> Result<String> {
        ensure!(self.is_owners(), "only the owner can see and change approvals");
        let root = self.session.root;
        let revoked: Option<Option<i64>> = match arguments.to_lowercase().split_whitespace().collect::<Vec<_>>()[..] {
            [] => None,
            ["revoke", "all"] => Some(None),
            ["revoke", number] => Some(Some(number.parse().context("give a number from /approvals, or `all`")?)),
            _ => bail!("use /approvals, /approvals revoke NUMBER or /approvals revoke all"),
        };
        self.home.db.write(|db| {
            if let Some(id) = revoked {
                let delete = "DELETE FROM approvals WHERE (root IS NULL OR root = ?1) AND (?2 IS NULL OR id = ?2)";
                ensure!(db.execute(delete, params![root, id])? > 0, "there is no such approval; /approvals lists them");
            }
            let mut statement = db.prepare("SELECT id, root, what FROM approvals WHERE root IS NULL OR root = ?")?;
            let lines = statement.query_map([root], |row| {
                let span = if row.get::<_, Option<i64>>(1)?.is_some() { "session" } else { "always " };
                Ok(format!("{:>3}  {span}  {}", row.get::<_, i64>(0)?, clip::line(&row.get::<_, String>(2)?, 200)))
            })?;
            let lines = lines.collect::<rusqlite::Result<Vec<_>>>()?;
            Ok(if lines.is_empty() { "No standing approvals.".to_owned() } else { lines.join("\n") })
        })
    }
}
