//! Reading from the index which documents match each clause of a query.

use std::collections::BTreeSet;

use anyhow::Result;
use tantivy::query::{EnableScoring, PhraseQuery, Query as _};
use tantivy::schema::IndexRecordOption;
use tantivy::{DocId, Term};

use super::documents::{CHARACTERS, WORDS};
use super::query::{Clause, Need, Pattern};
use super::view::View;
use crate::words::lexicon::STOP;

const MOST_CLAUSES: usize = 32;
/// What `photograph` counts for in a search for `photo`, and the other way round.
const RELATED_WEIGHT: f32 = 0.3;
const MOST_RELATED: usize = 6;
const SHORTEST_WITH_RELATED: usize = 4;
/// What a word counts for when it is one typing error away from a word that occurs nowhere.
const TYPO_WEIGHT: f32 = 0.7;
const TERMS_SCANNED: usize = 2_000;

/// The patterns that satisfy a clause, each with its weight.
pub(super) type Variants = Vec<(Pattern, f32)>;

fn frequency(view: &View, pattern: &Pattern) -> Result<u32> {
    let term = match pattern {
        Pattern::Term(text) => Term::from_field_text(WORDS, text),
        Pattern::Character(text) => Term::from_field_text(CHARACTERS, text),
        Pattern::Phrase(_) => return Ok(1),
    };
    view.segments.iter().map(|segment| Ok(segment.reader.inverted_index(term.field())?.doc_freq(&term)?)).sum()
}

/// The clauses worth looking for, in their order. Of a very long query, those are the rarest.
pub(super) fn choose<'a>(view: &View, clauses: &'a [Clause]) -> Result<Vec<&'a Clause>> {
    if clauses.len() <= MOST_CLAUSES {
        return Ok(clauses.iter().collect());
    }
    let mut ranked = Vec::new();
    for (index, clause) in clauses.iter().enumerate() {
        let rank = match clause.need {
            Need::Required | Need::IfFound => 0,
            Need::Optional => match frequency(view, &clause.pattern)? {
                0 => u32::MAX,
                documents => documents,
            },
        };
        ranked.push((rank, index));
    }
    ranked.sort_unstable();
    ranked.truncate(MOST_CLAUSES);
    ranked.sort_unstable_by_key(|(_, index)| *index);
    Ok(ranked.into_iter().map(|(_, index)| &clauses[index]).collect())
}

pub(super) fn variants(view: &View, clause: &Clause) -> Result<Variants> {
    let mut variants = vec![(clause.pattern.clone(), 1.0)];
    let is_word =
        |term: &str| term.len() >= SHORTEST_WITH_RELATED && term.bytes().all(|byte| byte.is_ascii_lowercase());
    let term = match &clause.pattern {
        Pattern::Term(term) if clause.need == Need::Optional && is_word(term) => term,
        _ => return Ok(variants),
    };
    let mut related: Vec<String> = terms_starting(view, term, MOST_RELATED * 4)?.into_iter().collect();
    related.extend(
        (SHORTEST_WITH_RELATED.max(term.len().saturating_sub(4))..term.len()).map(|end| term[..end].to_owned()),
    );
    related.retain(|other| other != term && is_word(other) && !STOP.contains(other));
    related.sort_by_key(|other| other.len().abs_diff(term.len()));
    variants.extend(related.into_iter().take(MOST_RELATED).map(|other| (Pattern::Term(other), RELATED_WEIGHT)));
    if term.len() > 5 && frequency(view, &clause.pattern)? == 0 {
        let near = terms_starting(view, &term[..2], TERMS_SCANNED)?.into_iter();
        let typos =
            near.filter(|other| other.len().abs_diff(term.len()) <= 1 && strsim::osa_distance(term, other) == 1);
        variants.extend(typos.take(MOST_RELATED).map(|other| (Pattern::Term(other), TYPO_WEIGHT)));
    }
    Ok(variants)
}

fn terms_starting(view: &View, start: &str, limit: usize) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    for segment in &view.segments {
        let index = segment.reader.inverted_index(WORDS)?;
        // `{` is the character after `z`.
        let mut terms = index.terms().range().ge(start).lt(format!("{start}{{")).into_stream()?;
        for _ in 0..limit {
            let Some((term, _)) = terms.next() else { break };
            found.insert(String::from_utf8_lossy(term).into_owned());
        }
    }
    Ok(found)
}

/// Gives each matching document of one segment, and how often it matches.
pub(super) fn each(reader: &tantivy::SegmentReader, pattern: &Pattern, mut give: impl FnMut(DocId, u32)) -> Result<()> {
    let (field, text) = match pattern {
        Pattern::Term(text) => (WORDS, text),
        Pattern::Character(text) => (CHARACTERS, text),
        Pattern::Phrase(terms) => {
            let terms = terms.iter().map(|(position, text)| (*position, Term::from_field_text(WORDS, text)));
            let weight = PhraseQuery::new_with_offset(terms.collect())
                .weight(EnableScoring::disabled_from_schema(reader.schema()))?;
            return Ok(weight.for_each_no_score(reader, &mut |docs| docs.iter().for_each(|doc| give(*doc, 1)))?);
        }
    };
    let record = if field == WORDS { IndexRecordOption::WithFreqs } else { IndexRecordOption::Basic };
    let postings = reader.inverted_index(field)?.read_block_postings(&Term::from_field_text(field, text), record)?;
    let Some(mut postings) = postings else { return Ok(()) };
    while !postings.docs().is_empty() {
        if field == WORDS {
            postings.docs().iter().zip(postings.freqs()).for_each(|(doc, count)| give(*doc, *count));
        } else {
            postings.docs().iter().for_each(|doc| give(*doc, 1));
        }
        postings.advance();
    }
    Ok(())
}
