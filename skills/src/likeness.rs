//! How alike two skills are, with no model.

use std::collections::HashMap;

use anyhow::Result;

use crate::files::Files;
use crate::format::MAIN_FILE;
use crate::ids::SkillId;
use crate::library::{Library, Origin, Skill};
use crate::retrieval::best_first;
use crate::terms::Analyzer;

/// From this likeness on, two skills are taken to do one job.
pub const NEAR_COPY: f32 = 0.7;
/// How many skills are read in full to find the most alike.
const CANDIDATES: usize = 24;
/// Every learned skill has these headings, so they tell none apart.
const COMMON_HEADINGS: [&str; 5] = ["when to use", "goal", "steps", "pitfalls", "verification"];

/// Weights of terms, of unit length.
#[derive(Default)]
struct TermVector(HashMap<String, f32>);

impl TermVector {
    fn of(analyzer: &mut Analyzer, text: &str) -> Self {
        let mut weights = HashMap::<String, f32>::new();
        analyzer.for_each_term(text, |term| *weights.entry(term.to_owned()).or_default() += 1.0);
        weights.values_mut().for_each(|count| *count = 1.0 + count.ln());
        let length = weights.values().map(|weight| weight * weight).sum::<f32>().sqrt();
        weights.values_mut().for_each(|weight| *weight /= length);
        Self(weights)
    }

    fn cosine(&self, other: &Self) -> f32 {
        self.0.iter().filter_map(|(term, weight)| Some(weight * other.0.get(term)?)).sum::<f32>().clamp(0.0, 1.0)
    }
}

/// What a skill is for, and how it goes about it.
#[derive(Default)]
struct SkillVectors {
    purpose: TermVector,
    method: TermVector,
}

impl SkillVectors {
    fn of(analyzer: &mut Analyzer, files: &Files) -> Self {
        let Ok(document) = files.document() else { return Self::default() };
        let is_common =
            |line: &str| COMMON_HEADINGS.contains(&line.trim_matches(['#', ' ', ':']).to_lowercase().as_str());
        let method: Vec<&str> = document.body.lines().filter(|line| !is_common(line)).collect();
        Self {
            purpose: TermVector::of(analyzer, &format!("{} {}", document.name, document.description)),
            method: TermVector::of(analyzer, &method.join("\n")),
        }
    }

    /// The method counts for more: a copy is most often the same steps under a new name.
    fn likeness(&self, other: &Self) -> f32 {
        0.25 * self.purpose.cosine(&other.purpose) + 0.75 * self.method.cosine(&other.method)
    }
}

/// From 0, for nothing in common, to 1.
pub fn likeness(a: &Files, b: &Files) -> f32 {
    let analyzer = &mut Analyzer::default();
    SkillVectors::of(analyzer, a).likeness(&SkillVectors::of(analyzer, b))
}

impl Library {
    /// The skills most like these files, in any state, most alike first.
    pub fn similar(&self, files: &Files, except: Option<SkillId>) -> Result<Vec<(Skill, f32)>> {
        let analyzer = &mut Analyzer::default();
        let vectors = SkillVectors::of(analyzer, files);
        let text = files.text(MAIN_FILE).unwrap_or_default();
        let mut alike = Vec::new();
        for (id, _) in best_first(self.match_words(&text)?).into_iter().take(CANDIDATES) {
            let skill = self.by_id(id)?;
            let is_replaced = skill.origin == Origin::Bundled && self.get(&skill.name)?.is_some_and(|own| own.id != id);
            if Some(id) != except && skill.merged_into.is_none() && !is_replaced {
                let other = SkillVectors::of(analyzer, &self.main_file_at(skill.revision)?);
                alike.push((skill, vectors.likeness(&other)));
            }
        }
        alike.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(alike)
    }
}
