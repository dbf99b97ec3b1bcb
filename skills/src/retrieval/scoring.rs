//! BM25 over a skill's purpose and over its whole text, on a scale that means the same in any library.

use anyhow::Result;
use habitus_config::clip;
use tantivy::schema::Field;

use super::index::{PURPOSE, Snapshot, WHOLE};
use crate::terms::Analyzer;

const BYTES_READ: usize = 16 * 1024;
const MOST_TERMS: usize = 400;
/// Imagined skills that match nothing. Without them no word would count as rare in a library of three.
const UNRELATED_SKILLS: f32 = 30.0;
/// Above 1, rare words count for more than plain BM25 gives them, which suits long requests.
const RARITY_POWER: f32 = 1.25;
/// A request heavier than this shares words with most skills by chance, and needs more to be convincing.
const LONG_REQUEST: f32 = 25.0;
/// The strength from which a match is more likely right than wrong.
pub const CONVINCING: f32 = 0.6;

/// BM25's `k1` and `b` for each field.
const FIELDS: [(Field, f32, f32); 2] = [(WHOLE, 2.5, 0.85), (PURPOSE, 1.2, 0.5)];

#[derive(Clone, Copy, Default)]
struct Evidence {
    score: f32,
    /// Distinct terms of the request that were found, in each of `FIELDS`.
    terms: [u32; 2],
}

/// How strongly each skill of the snapshot matches, in its order.
pub fn strengths(snapshot: &Snapshot, text: &str) -> Result<Vec<f32>> {
    let terms = counted_terms(text);
    let skills = snapshot.skills.len() as f32 + UNRELATED_SKILLS;
    let rarity = |holders: usize| ((skills + 1.0) / (holders.max(1) as f32 + 0.5)).ln();
    let [whole, purpose] = FIELDS.map(|(field, k1, b)| saturation(snapshot, field, k1, b));
    let saturation = [whole?, purpose?];

    let mut evidence = vec![Evidence::default(); snapshot.skills.len()];
    let mut request_weight = 0.0;
    for (term, count) in &terms {
        let found = [snapshot.occurrences(WHOLE, term)?, snapshot.occurrences(PURPOSE, term)?];
        let weight = (rarity(found[0].len()) / rarity(1)).powf(RARITY_POWER) * (1.0 + count.ln());
        request_weight += weight;
        for (field, occurrences) in found.into_iter().enumerate() {
            for (place, times) in occurrences {
                evidence[place].score += weight * times / (times + saturation[field][place]);
                evidence[place].terms[field] += 1;
            }
        }
    }
    let scale = (request_weight * (1.0 + request_weight / LONG_REQUEST)).sqrt().max(f32::EPSILON);
    let strength = |Evidence { score, terms: [anywhere, in_purpose] }| {
        // One shared word, or two that the purpose does not have, is chance unless little else was said.
        let is_thin = anywhere + in_purpose < 3 && (in_purpose == 0 || terms.len() > 3);
        score / scale * if is_thin { 0.6 } else { 1.0 }
    };
    Ok(evidence.into_iter().map(strength).collect())
}

fn counted_terms(text: &str) -> Vec<(String, f32)> {
    let mut terms: Vec<(String, f32)> = Vec::new();
    Analyzer::default().for_each_term(clip::head(text, BYTES_READ), |term| {
        match terms.iter().position(|(known, _)| known == term) {
            Some(place) => terms[place].1 += 1.0,
            None if terms.len() < MOST_TERMS => terms.push((term.to_owned(), 1.0)),
            None => {}
        }
    });
    terms
}

/// For each skill, the number of occurrences that earns half of a term's weight.
fn saturation(snapshot: &Snapshot, field: Field, k1: f32, b: f32) -> Result<Vec<f32>> {
    let lengths = snapshot.lengths(field)?;
    let mean = (lengths.iter().sum::<f32>() / lengths.len() as f32).max(1.0);
    Ok(lengths.into_iter().map(|length| k1 * (1.0 - b + b * length / mean)).collect())
}
