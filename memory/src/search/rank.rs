//! Ranking sessions. A session scores by BM25 as a whole, plus by its best passage of three messages.
//!
//! The first pass scores every session as a whole. The second looks inside the best of them.

use std::collections::HashMap;

use anyhow::Result;

use super::documents::line_slot;
use super::query::{Need, Pattern, Query};
use super::view::{Extent, Owner, View};
use super::{Request, matches};
use crate::words;

const SATURATION: f32 = 1.2;
const LENGTH_PENALTY: f32 = 0.6;
const PASSAGE_MESSAGES: i64 = 3;
/// For two neighbouring words of the query that occur in one message.
const TOGETHER_WEIGHT: f32 = 0.7;
const DATE_WEIGHT: f32 = 2.0;
const MACHINE_DISCOUNT: f32 = 0.7;
/// This many matching sessions that open with the same words are taken to be a machine's.
const SERIES: u32 = 8;
/// For each session of a machine's series after the best.
const REPEAT_DISCOUNT: f32 = 0.3;
const CANDIDATES: usize = 100;

pub(super) struct Ranked {
    pub slot: usize,
    pub score: f32,
    /// The best message or fact. `None` for a session that matched by its date alone.
    pub item: Option<i64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Hidden,
    Whole,
    /// Each message must be tested against the filter.
    Partly,
}

/// What the index holds for one clause.
struct Found {
    /// Its weight in the query times its rarity.
    worth: f32,
    /// For each segment: documents, and how often they match.
    documents: Vec<Vec<(u32, f32)>>,
}

/// One message of a candidate that matches one clause.
struct Occurrence {
    place: i64,
    item: i64,
    at: i64,
    clause: usize,
    count: f32,
    words: f32,
}

struct Ranker<'a> {
    view: &'a View,
    owners: &'a [Option<Owner>],
    request: &'a Request,
    access: Vec<Access>,
    visible: f32,
    session_words: f32,
    message_words: f32,
    /// By slot: its score as a whole, and the worth of the clauses that it matches at all.
    whole: Vec<f32>,
    covered: Vec<f32>,
}

fn saturate(count: f32) -> f32 {
    count * (SATURATION + 1.0) / (count + SATURATION)
}

fn per_length(count: f32, words: f32, usual: f32) -> f32 {
    count / (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * words / usual)
}

/// The best sessions and facts, and each term that was looked for with its worth.
pub(super) fn rank(
    view: &View,
    owners: &[Option<Owner>],
    request: &Request,
) -> Result<(Vec<Ranked>, HashMap<String, f32>)> {
    let mut ranker = Ranker::new(view, owners, request);
    let mut found = Vec::new();
    let mut terms = HashMap::new();
    let mut needed = Vec::new();
    let mut counts = vec![0.0; view.extents.len()];
    for clause in matches::choose(view, &request.query.clauses)? {
        let variants = matches::variants(view, clause)?;
        let documents = ranker.read(&variants, &mut counts)?;
        let holders: f32 = counts.iter().map(|count| count.min(1.0)).sum();
        if clause.need == Need::Required || (clause.need == Need::IfFound && holders > 0.0) {
            needed.push(counts.iter().map(|count| *count > 0.0).collect::<Vec<_>>());
        }
        if holders == 0.0 {
            continue;
        }
        let worth = clause.weight * ranker.rarity(holders);
        ranker.add_clause(worth, &mut counts);
        for (pattern, weight) in variants {
            let texts = match pattern {
                Pattern::Term(text) | Pattern::Character(text) => vec![text],
                Pattern::Phrase(parts) => parts.into_iter().map(|(_, text)| text).collect(),
            };
            texts.into_iter().for_each(|text| *terms.entry(text).or_default() += worth * weight);
        }
        found.push(Found { worth, documents });
    }
    let date_worth = ranker.add_date();
    let mut slots: Vec<usize> = (1..counts.len()).filter(|slot| ranker.covered[*slot] > 0.0).collect();
    slots.retain(|slot| needed.iter().all(|holds| holds[*slot]));
    let candidates = ranker.candidates(slots);

    let mut ranked = Vec::new();
    for ((slot, discount), occurrences) in candidates.iter().zip(ranker.occurrences(&candidates, &found)) {
        let (inside, item) = ranker.look_inside(*slot, occurrences, &found, date_worth);
        ranked.push(Ranked { slot: *slot, score: (ranker.whole[*slot] + inside) * discount, item });
    }
    let order = |a: &Ranked, b: &Ranked| b.score.total_cmp(&a.score).then(ranker.newer_first(a.slot, b.slot));
    ranked.sort_by(order);
    let mut seen = std::collections::HashSet::new();
    let is_machines: HashMap<usize, bool> =
        candidates.iter().map(|(slot, discount)| (*slot, *discount < 1.0)).collect();
    for one in ranked.iter_mut().filter(|one| is_machines[&one.slot] && !seen.insert(ranker.owner(one.slot).series)) {
        one.score *= REPEAT_DISCOUNT;
    }
    ranked.sort_by(order);
    Ok((ranked, terms))
}

impl<'a> Ranker<'a> {
    /// All statistics are taken over what the asker may see, so a score tells nothing of anyone else's history.
    fn new(view: &'a View, owners: &'a [Option<Owner>], request: &'a Request) -> Self {
        let Query { filter, .. } = &request.query;
        let scope = words::hash(request.scope.name());
        let source = filter.source.as_deref().map(words::hash);
        let since = filter.since.unwrap_or(i64::MIN);
        let until = filter.until.unwrap_or(i64::MAX);
        let in_view = request.in_view.map(|(root, _)| line_slot(root));
        let mut visible = 0.0;
        let mut messages = 0.0;
        let mut words = 0.0;
        let mut access = vec![Access::Hidden; view.extents.len()];
        for (slot, (extent, owner)) in view.extents.iter().zip(owners).enumerate() {
            let Some(owner) = owner.as_ref().filter(|owner| owner.person == scope || owner.scope == scope) else {
                continue;
            };
            let is_from_source = source.is_none_or(|source| source == owner.source || source == owner.kind);
            if extent.messages == 0 || !is_from_source || extent.last < since || extent.first >= until {
                continue;
            }
            let partly = filter.role.is_some() || extent.first < since || extent.last >= until || in_view == Some(slot);
            access[slot] = if partly { Access::Partly } else { Access::Whole };
            visible = visible + 1.0;
            messages = messages + extent.messages as f32;
            words = words + extent.words;
        }
        let session_words = (words / visible).max(1.0);
        let message_words = (words / messages).max(1.0);
        let whole = vec![0.0; access.len()];
        let covered = vec![0.0; access.len()];
        Self { view, owners, request, access, visible, session_words, message_words, whole, covered }
    }

    fn owner(&self, slot: usize) -> Owner {
        self.owners[slot].unwrap_or_default()
    }

    fn newer_first(&self, a: usize, b: usize) -> std::cmp::Ordering {
        (self.view.extents[b].last, b).cmp(&(self.view.extents[a].last, a))
    }

    fn rarity(&self, holders: f32) -> f32 {
        (1.0 + (self.visible - holders + 0.5).max(0.5) / (holders + 0.5)).ln()
    }

    /// Reads the visible matches of a clause, and adds them to `counts` by slot.
    fn read(&self, variants: &matches::Variants, counts: &mut [f32]) -> Result<Vec<Vec<(u32, f32)>>> {
        let filter = &self.request.query.filter;
        let mut by_segment = Vec::new();
        for segment in &self.view.segments {
            let passes = |doc: u32, slot: usize| {
                let at = segment.times.get_val(doc);
                let is_in_view = |(root, from)| line_slot(root) == slot && segment.items.get_val(doc) >= from;
                filter.since.is_none_or(|since| at >= since)
                    && filter.until.is_none_or(|until| at < until)
                    && filter.role.is_none_or(|role| segment.roles.get_val(doc) == role as i64)
                    && !self.request.in_view.is_some_and(is_in_view)
            };
            let mut documents = Vec::new();
            for (pattern, weight) in variants {
                matches::each(&segment.reader, pattern, |doc, count| {
                    let slot = segment.slots[doc as usize] as usize;
                    let access = self.access[slot];
                    if access == Access::Whole || (access == Access::Partly && passes(doc, slot)) {
                        counts[slot] += count as f32 * weight;
                        documents.push((doc, count as f32 * weight));
                    }
                })?;
            }
            by_segment.push(documents);
        }
        Ok(by_segment)
    }

    /// Scores a clause's `counts`, and clears them for the next.
    fn add_clause(&mut self, worth: f32, counts: &mut [f32]) {
        for (slot, count) in counts.iter_mut().enumerate().filter(|(_, count)| **count > 0.0) {
            self.whole[slot] += worth * saturate(per_length(*count, self.view.extents[slot].words, self.session_words));
            self.covered[slot] += worth * std::mem::take(count).min(1.0);
        }
    }

    /// Scores nearness to a date that the query mentions, and gives that date's worth.
    fn add_date(&mut self) -> f32 {
        let Some(period) = &self.request.query.period else { return 0.0 };
        let nearness = |(Extent { first, last, .. }, access): (&Extent, &Access)| match access {
            Access::Hidden => 0.0,
            _ => period.nearness(*first, *last),
        };
        let nearness: Vec<f32> = self.view.extents.iter().zip(&self.access).map(nearness).collect();
        let worth = DATE_WEIGHT * self.rarity(nearness.iter().sum());
        let is_short = period.is_short();
        for (slot, near) in nearness.into_iter().enumerate() {
            let answers_alone = is_short && near == 1.0 && slot % 2 == 0 && self.access[slot] == Access::Whole;
            if self.covered[slot] > 0.0 || answers_alone {
                self.whole[slot] += worth * near;
                self.covered[slot] += worth * near;
            }
        }
        worth
    }

    /// The slots worth a closer look, each with its discount. No series may take every place.
    fn candidates(&self, mut slots: Vec<usize>) -> Vec<(usize, f32)> {
        let limit = self.request.limit;
        let wanted = CANDIDATES + 2 * self.request.limit;
        let promise = |slot: usize| self.whole[slot] + self.covered[slot];
        let order = |a: &usize, b: &usize| promise(*b).total_cmp(&promise(*a)).then_with(|| self.newer_first(*a, *b));
        let mut series: HashMap<u64, u32> = HashMap::new();
        let mut chosen = Vec::new();
        let mut rest = &mut slots[..];
        let mut batch_size = 4 * wanted;
        while chosen.len() < wanted && !rest.is_empty() {
            let size = batch_size.min(rest.len());
            rest.select_nth_unstable_by(size - 1, order);
            let (batch, after) = rest.split_at_mut(size);
            batch.sort_unstable_by(order);
            for slot in batch.iter() {
                let members = series.entry(self.owner(*slot).series).or_default();
                *members += 1;
                if *members as usize <= limit + 2 && chosen.len() < wanted {
                    chosen.push(*slot);
                }
            }
            rest = after;
            batch_size = batch_size * 4;
        }
        let is_machines = |owner: Owner| owner.machine_made || series[&owner.series] >= SERIES;
        chosen
            .into_iter()
            .map(|slot| (slot, if is_machines(self.owner(slot)) { MACHINE_DISCOUNT } else { 1.0 }))
            .collect()
    }

    fn occurrences(&self, candidates: &[(usize, f32)], found: &[Found]) -> Vec<Vec<Occurrence>> {
        let mut numbers = vec![u16::MAX; self.access.len()];
        candidates.iter().zip(0..).for_each(|((slot, _), number)| numbers[*slot] = number);
        let mut all: Vec<Vec<Occurrence>> = candidates.iter().map(|_| Vec::new()).collect();
        for (clause, found) in found.iter().enumerate() {
            for (segment, documents) in self.view.segments.iter().zip(&found.documents) {
                for &(doc, count) in documents {
                    if let Some(list) = all.get_mut(usize::from(numbers[segment.slots[doc as usize] as usize])) {
                        let place = segment.places.get_val(doc);
                        let item = segment.items.get_val(doc);
                        let at = segment.times.get_val(doc);
                        let words = segment.lengths.fieldnorm(doc) as f32;
                        list.push(Occurrence { place, item, at, clause, count, words });
                    }
                }
            }
        }
        all
    }

    /// What a session's best passage and its words that occur together add, and that passage's best message.
    fn look_inside(
        &self,
        slot: usize,
        mut occurrences: Vec<Occurrence>,
        found: &[Found],
        date_worth: f32,
    ) -> (f32, Option<i64>) {
        occurrences.sort_unstable_by_key(|one| (one.place, one.item, one.clause));
        let messages: Vec<&[Occurrence]> = occurrences.chunk_by(|a, b| a.item == b.item).collect();
        // Counts for each clause, then for each clause together with the next.
        let worths: Vec<f32> = (found.iter().map(|one| one.worth))
            .chain(found.windows(2).map(|pair| TOGETHER_WEIGHT * pair[0].worth.min(pair[1].worth)))
            .collect();
        let mut counts = vec![0.0; worths.len()];
        let mut score = |messages: &[&[Occurrence]], from: usize, scale: &dyn Fn(f32, f32) -> f32| {
            counts.fill(0.0);
            for message in messages {
                message.iter().for_each(|one| counts[one.clause] += scale(one.count, one.words));
                for pair in message.windows(2).filter(|pair| pair[0].clause + 1 == pair[1].clause) {
                    counts[found.len() + pair[0].clause] += scale(1.0, pair[0].words);
                }
            }
            counts.iter().zip(&worths).skip(from).map(|(count, worth)| worth * saturate(*count)).sum::<f32>()
        };
        let by_message =
            |count, words: f32| per_length(count, (words + 2.0 * self.message_words) / 3.0, self.message_words);
        let nearness =
            |first, last| self.request.query.period.as_ref().map_or(0.0, |period| period.nearness(first, last));
        let extent = &self.view.extents[slot];
        let mut best: (f32, &[&[Occurrence]]) = (0.0, &[]);
        for (at, first) in messages.iter().enumerate() {
            let length =
                messages[at..].iter().take_while(|one| one[0].place < first[0].place + PASSAGE_MESSAGES).count();
            let passage = &messages[at..at + length];
            let total = score(passage, 0, &by_message) + date_worth * nearness(first[0].at, first[0].at);
            if total > best.0 {
                best = (total, passage);
            }
        }
        let scored = best.1.iter().rev().map(|message| (score(&[message], 0, &by_message), message[0].item));
        let item = scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, item)| item);
        let together = score(&messages, found.len(), &|count, _| per_length(count, extent.words, self.session_words));
        let passage = if messages.is_empty() { date_worth * nearness(extent.first, extent.last) } else { best.0 };
        (passage + together, item)
    }
}
