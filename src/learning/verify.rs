//! The gate by hand, for `skill verify`. It changes nothing.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Document, Files, NEAR_COPY, Skill};
use schemars::JsonSchema;
use serde::Serialize;
use tokio::task::block_in_place;

use super::Curator;
use super::check::{CHECK, Example};
use super::commands::Record;
use super::gate::Proof;
use super::gate::text::{self, Edit};
use super::work::Work;
use crate::home::OpenHome;

#[derive(Serialize, JsonSchema)]
pub struct Verification {
    name: String,
    pub passed: bool,
    /// Whether its check passed on finished work, and failed without it.
    checked: bool,
    faults: Vec<String>,
    /// What could not be tested.
    notes: Vec<String>,
}

/// The check is run on `answer` in `workdir` or, with no answer, on the last good work that the skill did.
pub async fn verify(home: &OpenHome, skill: &Skill, workdir: &Path, answer: Option<&str>) -> Result<Verification> {
    let curator = Curator::new(home, Some(workdir));
    let (skill, files) = block_in_place(|| curator.library.load(skill))?;
    let mut faults = block_in_place(|| curator.faults_in(&skill, &files))?;
    let mut notes = Vec::new();
    let given = |answer: &str| Example::by_hand(workdir, answer);
    let proof = match answer.map(given).or(curator.last_example(&skill)?) {
        _ if files.get(CHECK).is_none() => Proof::None,
        Some(example) => curator.prove_check(&files, &example).await,
        // A check that goes by the files alone can still be tried on this folder.
        None => match curator.prove_check(&files, &given("")).await {
            Proof::Failed(fault) => {
                Proof::Failed(format!("{fault} (no use of it is on record, so it ran here with no answer)"))
            }
            proof => proof,
        },
    };
    let checked = matches!(proof, Proof::Passed);
    match proof {
        Proof::Passed => {}
        Proof::None => notes.push(format!("it has no {CHECK}, so only its text was read")),
        Proof::Impossible(fault) | Proof::Failed(fault) => faults.push(fault),
    }
    Ok(Verification { name: skill.name, passed: faults.is_empty(), checked, faults, notes })
}

impl Curator {
    fn faults_in(&self, skill: &Skill, files: &Files) -> Result<Vec<String>> {
        let validity = files.document().and_then(|it| Document { name: skill.name.clone(), ..it }.validate());
        let mut faults: Vec<_> = validity.err().map(|error| format!("{MAIN_FILE}: {error:#}")).into_iter().collect();
        let source = self.library.revision(skill.revision)?.source;
        let work =
            source.session.zip(source.turn).map(|(session, turn)| Work::recall(&self.home.journal, &session, turn));
        let work = work.transpose()?.flatten().map(|(_, work)| work).unwrap_or_default();
        let record = Record::of(&work.steps);
        let said = work.said.join("\n");
        for edit in Edit::between(&Files::default(), files) {
            faults.extend(text::fault(&edit, &self.home.config.secrets, &said, &record));
        }
        let copy = self.library.similar(files, Some(skill.id))?.into_iter().find(|(_, alike)| *alike >= NEAR_COPY);
        faults.extend(copy.map(|(other, _)| format!("it duplicates `{}`", other.name)));
        Ok(faults)
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{} {} the gate.", self.name, if self.passed { "passes" } else { "does not pass" })?;
        if self.checked {
            writeln!(out, "- its check passes on finished work, and fails without it")?;
        }
        self.faults.iter().chain(&self.notes).try_for_each(|line| writeln!(out, "- {line}"))
    }
}
