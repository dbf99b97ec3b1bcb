//! The one gate: whatever the mode does not allow is put to the owner.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use habitus_config::clip;
use habitus_config::settings::GuestTool;
use habitus_memory::OWNER;
use rusqlite::params;

use super::paths::resolve;
use super::{Access, Mode, Sandbox};
use crate::{Decision, Grant, Requester};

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

impl Sandbox {
    /// Passes if the mode or the owner allows the action. The error names the rule.
    pub async fn permit(&self, action: Action, requester: &dyn Requester) -> Result<()> {
        let granted = |tool| self.config.settings.grants(&self.session.person, tool);
        let may_act = self.is_owners() || GuestTool::LOCAL.into_iter().any(granted) || granted(GuestTool::Browser);
        ensure!(may_act, "refused: only the owner's sessions may {}", action.what);
        if self.mode() >= action.needs { Ok(()) } else { self.ask(action, requester).await }
    }

    /// What the owner has allowed for always holds only in their own sessions.
    fn is_owners(&self) -> bool {
        self.session.person == OWNER
    }

    pub(super) async fn ask(&self, action: Action, requester: &dyn Requester) -> Result<()> {
        let _asking = self.asking.lock().await;
        if self.is_approved(&action.key)? {
            return Ok(());
        }
        let mask = |text: &str| self.config.secrets.mask(text).into_owned();
        let what = mask(&action.what);
        let rule = if action.rule.is_empty() { format!("sandbox.mode is {}", self.mode()) } else { mask(&action.rule) };
        let decision = requester.ask_approval(&what, &rule).await?;
        let root = match decision {
            None => bail!("refused, since nobody is here to approve it. The rule: {rule}"),
            Some(Decision::Deny) => bail!("the user refused; do not try another way round. The rule: {rule}"),
            Some(Decision::Once) => return Ok(()),
            Some(Decision::Session) => Some(self.session.lineage),
            Some(Decision::Always) => (!self.is_owners()).then_some(self.session.lineage),
        };
        let insert = "INSERT INTO approvals (root, key, what) VALUES (?, ?, ?)";
        self.db.write(|db| Ok(db.execute(insert, params![root, mask(&action.key), what]).map(drop)?))
    }

    pub(super) fn is_approved(&self, key: &str) -> Result<bool> {
        let query = "SELECT 1 FROM approvals WHERE key = ? AND (root IS NULL AND ? OR root = ?)";
        let key = self.config.secrets.mask(key);
        self.db.read(|db| Ok(db.prepare_cached(query)?.exists(params![key, self.is_owners(), self.session.lineage])?))
    }

    pub(super) fn approved_folders(&self) -> Result<Vec<PathBuf>> {
        let query = "SELECT key FROM approvals WHERE key GLOB ?1 || '*' AND (root IS NULL AND ?2 OR root = ?3)";
        self.db.read(|db| {
            let mut statement = db.prepare_cached(query)?;
            let keys = statement
                .query_map(params![WRITE_KEY, self.is_owners(), self.session.lineage], |row| row.get::<_, String>(0))?;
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
    pub async fn writable(&self, path: &str, requester: &dyn Requester) -> Result<PathBuf> {
        let real = self.readable(path)?;
        let policy = self.policy()?;
        if self.mode() == Mode::Full || policy.access(&real) == Access::Write {
            return Ok(real);
        }
        let skills = resolve(&self.config.paths.skills())?.path;
        ensure!(
            !real.starts_with(self.config.paths.root()) && !real.starts_with(skills),
            "refused: {path} is in the agent's home. The rule: skills and memory change only through their own tools"
        );
        if policy.is_protected(&real) {
            let what = format!("change {}", real.display());
            let rule = "start-up files, programs and what sandbox.readable lists are read-only".to_owned();
            self.permit(Action { needs: Mode::Full, key: what.clone(), what, rule }, requester).await?;
        } else {
            let folder = real.parent().unwrap_or(&real);
            let name = real.file_name().unwrap_or_default();
            self.permit_writing(folder, &format!("change {}", name.display()), requester).await?;
        }
        Ok(real)
    }

    pub(super) async fn permit_writing(&self, folder: &Path, purpose: &str, requester: &dyn Requester) -> Result<()> {
        let key = format!("{WRITE_KEY}{}", folder.display());
        let what = format!("{key}, to {purpose}");
        let permitted =
            self.permit(Action { needs: Mode::Full, what, rule: self.rule_for_writing(), key }, requester).await;
        permitted.inspect_err(|_| requester.report_denial(Grant::Folder(folder.to_owned())))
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
        let root = self.session.lineage;
        let revoked: Option<Option<i64>> = match arguments.to_lowercase().split_whitespace().collect::<Vec<_>>()[..] {
            [] => None,
            ["revoke", "all"] => Some(None),
            ["revoke", number] => Some(Some(number.parse().context("give a number from /approvals, or `all`")?)),
            _ => bail!("use /approvals, /approvals revoke NUMBER or /approvals revoke all"),
        };
        self.db.write(|db| {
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
