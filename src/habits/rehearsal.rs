//! Running a script on a copy of the folder as the agent found it, and comparing the two.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use habitus_config::clock;
use habitus_memory::journal::{Kind, Session};
use habitus_skills::{Files, Skill};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::conduct::Conduct;
use super::product::Product;
use super::promotion::Rehearsal;
use super::{Commission, agreement, declared, digest};
use crate::agent::Meter;
use crate::home::OpenHome;
use crate::learning::Curator;
use crate::learning::snapshot::{self, Before};
use crate::scripts::{self, Desk, Downloads, Log, Performance, Program, Reach, Script};

const TIME_LIMIT: Duration = Duration::from_secs(600);

/// The work that is being learned from.
pub struct Scene<'a> {
    /// With the job's grants.
    pub home: OpenHome,
    pub meter: &'a Meter,
    pub cancel: &'a CancellationToken,
    pub session: Session,
    pub commission: Commission,
    pub conduct: Conduct,
}

/// One set of inputs, and what the agent made of them.
pub struct Take {
    /// The folder before the work.
    pub before: PathBuf,
    pub downloads: Downloads,
    pub agent: Product,
    pub doctored: bool,
}

pub enum Verdict {
    Compared {
        rehearsal: Box<Rehearsal>,
        printed: String,
        downloads: Downloads,
    },
    /// Something was down, which says nothing of the script.
    Outage(String),
    Unprovable(String),
}

/// What the script printed, unless anything about its run gives cause for doubt.
pub fn trusted(performance: &Performance) -> Result<&str> {
    let Log { overstep, outage, lost_source, .. } = &performance.log;
    // A script that shrugs off a failed download would deliver part of a report.
    if let Some(fault) = overstep.as_ref().or(outage.as_ref()).or(lost_source.as_ref()) {
        return Err(anyhow!(fault.clone()));
    }
    performance.stdout()
}

impl Scene<'_> {
    pub fn desk(&self, title: &str) -> Desk {
        let mut desk = Desk::new(
            &self.home,
            self.meter,
            &self.session,
            format!("{title} for {}", self.commission.name),
            self.cancel,
        );
        desk.journal_as.kind = Kind::Review;
        desk
    }

    pub async fn rehearse(&self, skill: &Skill, files: &Files, take: &Take) -> Result<Verdict> {
        if declared(files, "network") == ["true"] {
            return Ok(Verdict::Unprovable("the script needs the network itself".to_owned()));
        }
        let copy = block_in_place(|| snapshot::duplicate(&self.home.config, &take.before))?;
        let folder = copy.path().canonicalize()?;
        let mut desk = self.desk("Rehearsal");
        desk.home = scripts::confined(&self.home, None);
        desk.copy = Some(folder.clone());
        desk.reach = Reach {
            hosts: Some(self.conduct.hosts.clone()),
            recipients: Some(
                [self.commission.recipients.clone(), take.agent.messages.iter().map(|it| it.to.clone()).collect()]
                    .concat(),
            ),
            replay: take.downloads.clone(),
            effects: false,
        };
        let script = Script {
            program: Program::Skill(skill, files),
            inputs: &self.commission.inputs,
            network: false,
            timeout: TIME_LIMIT,
        };
        let performance = script.run(desk).await?;
        let log = &performance.log;
        if let (Some(outage), None) = (&log.outage, &log.overstep) {
            return Ok(Verdict::Outage(outage.clone()));
        }
        if let (Some(tool), None) = (log.captured.first(), &log.overstep) {
            return Ok(Verdict::Unprovable(format!("the script changes something elsewhere, through {tool}")));
        }
        let outputs =
            agreement::outputs(&take.agent, &declared(files, "outputs"), &self.conduct, &self.commission.prompt);
        let mut rehearsal = Rehearsal {
            at: clock::now(),
            revision: skill.revision,
            binding: self.commission.binding(),
            doctored: take.doctored,
            silent: take.agent.is_quiet(),
            recipients: self.conduct.recipients(),
            agent: take.agent.digests(&outputs, &[]),
            hosts: log.hosts.clone(),
            ..Rehearsal::default()
        };
        rehearsal.disagreement = match self.compare(files, take, &performance, &folder, &outputs).await {
            Err(fault) => Some(format!("{fault:#}")),
            Ok((product, unsettled)) => {
                rehearsal.inputs = block_in_place(|| self.digest_inputs(take, &product, log))?;
                rehearsal.script = product.digests(&outputs, &log.asks);
                rehearsal.outputs = outputs;
                match unsettled.is_empty() {
                    true => None,
                    false => agreement::judge(&mut self.desk("Judging"), &self.commission.prompt, &unsettled).await?,
                }
            }
        };
        Ok(Verdict::Compared {
            rehearsal: Box::new(rehearsal),
            printed: performance.finished.stdout,
            downloads: performance.log.downloads,
        })
    }

    /// An error is a disagreement.
    async fn compare(
        &self,
        files: &Files,
        take: &Take,
        performance: &Performance,
        folder: &Path,
        outputs: &BTreeSet<PathBuf>,
    ) -> Result<(Product, agreement::Unsettled)> {
        let answer = trusted(performance)?;
        ensure!(!answer.trim().is_empty(), "the script printed nothing");
        let curator = Curator::of(&self.home, &self.session);
        let check = curator.run_check_on(files, &self.session, answer.trim(), &Before::Copy(folder.to_owned())).await?;
        ensure!(check.passed, "the check fails on the script's work: {}", check.account);
        block_in_place(|| {
            let product =
                Product::read(&self.home.config, answer, &take.before, folder, &self.session.workdir, &|_| false)?;
            let product = product.with_sends(&performance.log.sends, &self.session.workdir)?;
            let product = Product { state: Some(performance.state.clone()), ..product };
            let unsettled = agreement::compare(&take.agent, &product, outputs, &take.before, &performance.log)?;
            Ok((product, unsettled))
        })
    }

    /// Of all that the script could have read, but for the time and for what the work itself leaves behind.
    fn digest_inputs(&self, take: &Take, script: &Product, log: &Log) -> Result<String> {
        let inputs = &self.commission.inputs;
        let mut parts = vec![digest(log.downloads.values()), digest(&log.reads), digest([&inputs.stdin])];
        parts.push(digest(inputs.outputs.values().chain(inputs.parameters.values())));
        for path in snapshot::files(&self.home.config, &take.before)? {
            if !take.agent.written.contains(&path) && !script.written.contains(&path) {
                parts.push(digest(std::fs::read(take.before.join(path))));
            }
        }
        Ok(digest(parts))
    }
}
