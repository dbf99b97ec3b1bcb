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
const KIN_WEIGHT: f32 = 0.3;
const MOST_KIN: usize = 6;
const SHORTEST_WITH_KIN: usize = 4;
/// What a word counts for when it is one slip away from a word that occurs nowhere.
const SLIP_WEIGHT: f32 = 0.7;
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
    let mut chosen: Vec<_> = clauses.iter().enumerate().map(|(at, clause)| (0, at, clause)).collect();
    if chosen.len() > MOST_CLAUSES {
        for (rank, _, clause) in chosen.iter_mut().filter(|(.., clause)| clause.need == Need::Optional) {
            *rank = Some(frequency(view, &clause.pattern)?).filter(|count| *count > 0).unwrap_or(u32::MAX);
        }
        chosen.sort_by_key(|(rank, ..)| *rank);
        chosen.truncate(MOST_CLAUSES);
        chosen.sort_by_key(|(_, at, _)| *at);
    }
    Ok(chosen.into_iter().map(|(.., clause)| clause).collect())
}

pub(super) fn variants(view: &View, clause: &Clause) -> Result<Variants> {
    let mut variants = vec![(clause.pattern.clone(), 1.0)];
    let is_word = |term: &str| term.len() >= SHORTEST_WITH_KIN && term.bytes().all(|byte| byte.is_ascii_lowercase());
    let term = match &clause.pattern {
        Pattern::Term(term) if clause.need == Need::Optional && is_word(term) => term,
        _ => return Ok(variants),
    };
    let mut kin: Vec<String> = terms_starting(view, term, MOST_KIN * 4)?.into_iter().collect();
    kin.extend((SHORTEST_WITH_KIN.max(term.len().saturating_sub(4))..term.len()).map(|end| term[..end].to_owned()));
    kin.retain(|other| other != term && is_word(other) && !STOP.contains(other));
    kin.sort_by_key(|other| other.len().abs_diff(term.len()));
    variants.extend(kin.into_iter().take(MOST_KIN).map(|other| (Pattern::Term(other), KIN_WEIGHT)));
    if term.len() > 5 && frequency(view, &clause.pattern)? == 0 {
        let near = terms_starting(view, &term[..2], TERMS_SCANNED)?.into_iter();
        let slips =
            near.filter(|other| other.len().abs_diff(term.len()) <= 1 && strsim::osa_distance(term, other) == 1);
        variants.extend(slips.take(MOST_KIN).map(|other| (Pattern::Term(other), SLIP_WEIGHT)));
    }
    Ok(variants)
}

fn terms_starting(view: &View, start: &str, limit: usize) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    for segment in &view.segments {
        let index = segment.reader.inverted_index(WORDS)?;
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
        match field == WORDS {
            true => postings.docs().iter().zip(postings.freqs()).for_each(|(doc, count)| give(*doc, *count)),
            false => postings.docs().iter().for_each(|doc| give(*doc, 1)),
        }
        postings.advance();
    }
    Ok(())
}
