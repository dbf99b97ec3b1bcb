//! Running a skill's check in the sandbox: with no network, and on a folder that it can only read.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use habitus_config::clip;
use habitus_memory::OWNER;
use habitus_memory::journal::{Kind, Session};
use habitus_sandbox::{Confined, Sandbox};
use habitus_skills::ledger::Outcome;
use habitus_skills::{Files, Skill};
use tokio::task::block_in_place;

use super::Curator;
use super::gate::Proof;
use super::snapshot::{self, Before};
use super::work::Work;

pub const CHECK: &str = "scripts/check";
const OUTPUT_SHOWN: usize = 800;
const USES_SEARCHED: u32 = 50;

/// Finished work that a check can be run on.
pub struct Example {
    /// Its folder is where the work was done, and its sandbox holds the check.
    session: Session,
    answer: String,
    before: Before,
}

impl Example {
    /// Work that no session did: the owner points at a folder and gives an answer.
    pub fn by_hand(workdir: &Path, answer: &str) -> Self {
        let session = Session::stand_in(Kind::Review, OWNER, workdir.to_owned());
        Self { session, answer: answer.to_owned(), before: Before::Unknown }
    }
}

pub struct Run {
    pub passed: bool,
    timed_out: bool,
    /// How it ended, and the last of what it printed.
    pub account: String,
}

impl Curator {
    pub fn example(&self, session: &Session, work: &Work) -> Result<Example> {
        // A turn is in the ledger if learning was on, and then any write would have left a snapshot.
        let was_watched = !work.acted() || !self.library.ledger().of_turn(work.turn)?.is_empty();
        let before = match snapshot::before(&self.home, work.turn)? {
            Before::Unchanged if !was_watched => Before::Unknown,
            before => before,
        };
        Ok(Example { session: session.clone(), answer: work.answer.clone(), before })
    }

    /// The last work that a skill did well or, failing that, the work that it was drawn from.
    pub fn last_example(&self, skill: &Skill) -> Result<Option<Example>> {
        let uses = self.library.ledger().uses(skill.id, USES_SEARCHED)?.into_iter();
        let successes = uses.filter(|entry| entry.outcome == Outcome::Success).map(|entry| (entry.session, entry.turn));
        let sources = self.library.history(skill)?.into_iter().filter_map(|it| it.source.session.zip(it.source.turn));
        let mut turns: Vec<_> = successes.chain(sources).collect();
        turns.sort_by_key(|(_, turn)| std::cmp::Reverse(*turn));
        for (session, turn) in turns {
            if let Some((session, work)) = Work::recall(&self.home.journal, &session, turn)?
                && session.workdir.is_dir()
            {
                return self.example(&session, &work).map(Some);
            }
        }
        Ok(None)
    }

    /// The check on the finished work. An error means that it could not be run at all.
    pub async fn run_check(&self, files: &Files, example: &Example) -> Result<Run> {
        self.run_check_on(files, &example.session, &example.answer, &Before::Unchanged).await
    }

    /// A check is worth something only if it passes on the finished work, and fails where nothing was done.
    pub async fn prove_check(&self, files: &Files, example: &Example) -> Proof {
        let both = async {
            let after = self.run_check(files, example).await?;
            if !after.passed {
                return Ok(Proof::Failed(format!("{CHECK} fails on the finished work: {}", after.account)));
            }
            let session = &example.session;
            let mut folder = &example.before;
            let mut before = self.run_check_on(files, session, "", folder).await;
            // The snapshot may have been cleared away, or be one that the sandbox cannot put in the folder's place.
            if before.is_err() && matches!(folder, Before::Copy(_)) {
                folder = &Before::Unknown;
                before = self.run_check_on(files, session, "", folder).await;
            }
            let before = before?;
            let place = match folder {
                Before::Unknown => "in an empty folder",
                Before::Unchanged | Before::Copy(_) => "in the folder as it was before the work",
            };
            anyhow::Ok(if before.passed {
                Proof::Failed(format!("{CHECK} cannot fail: it also passes with an empty answer {place}"))
            } else if before.timed_out {
                Proof::Failed(format!("{CHECK} hangs on an empty answer {place}: {}", before.account))
            } else {
                Proof::Passed
            })
        };
        both.await.unwrap_or_else(|error| Proof::Impossible(format!("its check could not be run ({error:#})")))
    }

    pub async fn run_check_on(&self, files: &Files, session: &Session, answer: &str, folder: &Before) -> Result<Run> {
        let sandbox = Sandbox::for_session(&self.home.config, &self.home.db, session).with(self.permissions.clone());
        ensure!(sandbox.remote()?.is_none(), "the work was done on another machine");
        let scratch = block_in_place(|| self.lay_out(files))?;
        let skill = scratch.path().join("skill");
        let seconds = self.home.config.settings.learning.check_seconds.get();

        let workdir = session.workdir.clone();
        let (start, snapshot, hidden) = match folder {
            Before::Unchanged => (workdir, None, Vec::new()),
            Before::Copy(copy) => (workdir, Some(copy.clone()), Vec::new()),
            // A folder such as `~` may hold the very programs that the check runs, so it stays in view.
            Before::Unknown if self.home.config.paths.root().starts_with(&workdir) => {
                (scratch.path().join("empty"), None, Vec::new())
            }
            Before::Unknown => (scratch.path().join("empty"), None, vec![workdir]),
        };
        let finished = sandbox
            .run(Confined {
                // Through a shell, so that a script with no `#!` line runs too.
                arguments: vec!["-c".into(), "exec \"$0\"".into(), skill.join(CHECK).into()],
                stdin: answer.into(),
                timeout: Duration::from_secs(seconds.into()),
                read_only: true,
                snapshot,
                hidden,
                readable: vec![skill.clone()],
                ..Confined::new("/bin/sh", start)
            })
            .await?;
        let ending = match finished.status {
            Some(status) => format!("status {status}"),
            None => format!("no result in {seconds} s (learning.check_seconds)"),
        };
        let output = format!("{}\n{}", finished.stdout.trim(), finished.stderr.trim());
        let output = output.replace(&format!("{}/", skill.display()), "");
        let account = match clip::tail(output.trim(), OUTPUT_SHOWN) {
            "" => ending,
            output => format!("{ending}, {output}"),
        };
        Ok(Run { passed: finished.succeeded(), timed_out: finished.status.is_none(), account })
    }

    /// A scratch folder with the skill's files, which may not be in the library yet, and an empty folder.
    fn lay_out(&self, files: &Files) -> Result<tempfile::TempDir> {
        let parent = snapshot::scratch_folder(&self.home.config.paths);
        fs::create_dir_all(&parent)?;
        let scratch = tempfile::tempdir_in(parent)?;
        fs::create_dir(scratch.path().join("empty"))?;
        // An editor may have saved the check with a BOM or CRLF, or without leave to run it.
        let mut files = files.clone();
        let check = files.text(CHECK).map(String::into_bytes).ok().or(files.get(CHECK).map(|file| file.bytes.clone()));
        files.set(CHECK, check.unwrap_or_default())?;
        files.write_to(&scratch.path().join("skill"))?;
        Ok(scratch)
    }
}
