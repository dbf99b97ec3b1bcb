//! A program that was missing once must not be shunned for ever: when it turns up, the warnings about it go.

use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use habitus_config::clock;
use habitus_config::settings::Approval;
use habitus_memory::facts::{self, Edit, Target, Trust};
use habitus_memory::{OWNER, Scope};
use habitus_skills::format::MAIN_FILE;
use habitus_skills::{Skill, State};
use rusqlite::params;

use super::commands::{self, mentions};
use super::draft::{Attribution, Draft};
use super::work::Step;
use super::{Curator, wording};
use crate::tools::memory;

/// Each message costs a look along `PATH` for this many at most.
const MOST_WATCHED: u32 = 16;
const ABSENCE: &str = "not installed|n't installed|not found|is missing|was missing|not available|n't available|unavailable|\
    未安装|没有安装|不可用";
const AVOIDANCE: [&str; 5] = ["do not use", "don't use", "never use", "avoid", "不要用"];

fn is_installed(program: &str) -> bool {
    let runs = |file: std::fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).metadata().is_ok_and(runs))
}

/// Whether a line says that the program is absent, or is to be avoided.
fn warns_of(line: &str, program: &str) -> bool {
    let line = line.to_lowercase().replace('`', "");
    let program = program.to_lowercase();
    let says_absent = |clause: &str| mentions(clause, &program) && ABSENCE.split('|').any(|it| clause.contains(it));
    line.split([';', ',']).flat_map(|part| part.split(". ")).any(says_absent)
        || AVOIDANCE.iter().any(|words| mentions(&line, &format!("{words} {program}")))
}

impl Curator {
    pub fn note_missing_programs(&self, steps: &[Step]) -> Result<()> {
        for program in commands::missing_programs(steps).iter().filter(|program| !program.contains('/')) {
            self.home.db.write(|transaction| {
                let now = clock::now_ms();
                transaction.execute("INSERT OR REPLACE INTO missing_programs VALUES (?, ?)", params![program, now])?;
                let oldest = "DELETE FROM missing_programs WHERE name NOT IN
                              (SELECT name FROM missing_programs ORDER BY seen DESC LIMIT ?)";
                Ok(transaction.execute(oldest, [MOST_WATCHED])?)
            })?;
        }
        Ok(())
    }

    pub fn newly_installed(&self) -> Result<Vec<String>> {
        let mut programs: Vec<String> = self.home.db.read(|connection| {
            let mut query = connection.prepare_cached("SELECT name FROM missing_programs")?;
            Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })?;
        programs.retain(|program| is_installed(program));
        Ok(programs)
    }

    /// Gives a note for the model, whose prompt may still hold a warning, if there was any.
    pub fn retire_warnings(&self, programs: &[String]) -> Result<Option<String>> {
        let mut notes = Vec::new();
        for program in programs {
            let sql = "DELETE FROM missing_programs WHERE name = ?";
            self.home.db.write(|transaction| Ok(transaction.execute(sql, [program])?))?;
            let mut found = self.retire_facts(program)?;
            for skill in self.library.list()?.iter().filter(|skill| !skill.is_owners()) {
                found |= self.retire_lines(skill, program)?;
            }
            notes.extend(found.then(|| wording("installed now", &[("program", program)])));
        }
        Ok((!notes.is_empty()).then(|| notes.join("\n")))
    }

    fn hold(&self) -> Option<&'static str> {
        (self.home.config.settings.learning.approval == Approval::All).then_some("learning.approval is `all`")
    }

    fn retire_facts(&self, program: &str) -> Result<bool> {
        let memory = memory::facts(&self.home);
        let scope = Scope::person(OWNER);
        let mut all = [memory.live(&scope, Target::Memory)?, memory.live(&scope, Target::User)?].concat();
        all.extend(memory.archived(&scope)?);
        all.retain(|it| {
            matches!(it.author, facts::Author::Agent | facts::Author::Review)
                && !it.pinned
                && warns_of(&it.text, program)
        });
        let source = facts::Source::by(facts::Author::Agent, &format!("{program} is installed now"));
        for fact in &all {
            let removal = Edit::Remove { name: format!("#{}", fact.id) };
            memory.write(&scope, &[removal], &source, &Trust { reason_to_wait: self.hold(), ..Trust::default() })?;
        }
        Ok(!all.is_empty())
    }

    fn retire_lines(&self, skill: &Skill, program: &str) -> Result<bool> {
        let Ok(mut document) = self.library.main_file_at(skill.revision)?.document() else { return Ok(false) };
        let lines = commands::lines(&document.body);
        let warnings: Vec<_> = lines.iter().filter(|line| line.is_prose() && warns_of(line.text, program)).collect();
        if warnings.is_empty() || self.library.load(skill)?.0.revision != skill.revision {
            return Ok(false);
        }
        // A step may go on to give a way round, which still works, so only a pitfall is dropped.
        let revise = |text: &str| match warnings.iter().find(|warning| warning.text == text.trim()) {
            Some(warning) if warning.in_pitfalls => None,
            Some(_) => Some(format!("{text} (`{program}` has been installed since.)")),
            None => Some(text.to_owned()),
        };
        document.body = document.body.lines().filter_map(revise).collect::<Vec<_>>().join("\n");
        let mut draft = Draft::based_on(skill);
        let attribution = Attribution::curator(format!("{program} is installed now"));
        draft.write(MAIN_FILE, document.render());
        if let Some(why) = self.hold() {
            self.propose(&draft, &attribution, why, false)?;
            return Ok(true);
        }
        let is_good = self.library.revision(skill.revision)?.good;
        let revised = draft.apply(&self.library, &attribution, if is_good { State::Active } else { skill.state })?;
        if revised.state != skill.state {
            self.library.set_state(&revised, skill.state, &skill.state_reason)?;
        }
        Ok(true)
    }
}
