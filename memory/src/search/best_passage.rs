//! The second pass of ranking, which looks inside one session for its best passage.

use super::dates::Period;
use super::scoring::{per_length, saturate};
use super::slots::Item;
use super::view::Extent;

const PASSAGE_MESSAGES: i64 = 3;
/// For two neighbouring clauses of the query that occur in one message.
const TOGETHER_WEIGHT: f32 = 0.7;

/// One message that matches one clause.
pub(super) struct Occurrence {
    pub place: i64,
    /// The number of its [`Item`].
    pub item: i64,
    pub at: i64,
    pub clause: usize,
    pub count: f32,
    /// The length of the message.
    pub words: f32,
}

/// The occurrences in one message, in the order of their clauses. It is never empty.
type MessageMatches<'a> = &'a [Occurrence];

/// The average number of words, over what the asker may see.
#[derive(Clone, Copy)]
pub(super) struct UsualLengths {
    pub session: f32,
    pub message: f32,
}

pub(super) struct Inside {
    /// What the best passage adds, and the clauses that occur together anywhere in the session.
    pub score: f32,
    /// The best message of that passage.
    pub item: Option<Item>,
}

pub(super) struct PassageScorer<'a> {
    clauses: usize,
    /// For each clause, and then for each clause together with the next.
    weights: Vec<f32>,
    /// In the same order. It is kept only to be reused.
    counts: Vec<f32>,
    usual: UsualLengths,
    period: Option<&'a Period>,
    date_weight: f32,
}

impl<'a> PassageScorer<'a> {
    pub fn new(clause_weights: &[f32], usual: UsualLengths, period: Option<&'a Period>, date_weight: f32) -> Self {
        let mut weights = clause_weights.to_vec();
        weights.extend(clause_weights.windows(2).map(|pair| TOGETHER_WEIGHT * pair[0].min(pair[1])));
        Self { clauses: clause_weights.len(), counts: vec![0.0; weights.len()], weights, usual, period, date_weight }
    }

    pub fn look_inside(&mut self, session: &Extent, mut occurrences: Vec<Occurrence>) -> Inside {
        if occurrences.is_empty() {
            return Inside { score: self.date_score(session.first, session.last), item: None };
        }
        occurrences.sort_unstable_by_key(|occurrence| (occurrence.place, occurrence.item, occurrence.clause));
        let messages: Vec<MessageMatches> = occurrences.chunk_by(|a, b| a.item == b.item).collect();

        let mut best_score = 0.0;
        let mut best_passage: &[MessageMatches] = &[];
        for (start, first) in messages.iter().enumerate() {
            let Occurrence { place, at, .. } = first[0];
            let length = messages[start..].iter().take_while(|next| next[0].place < place + PASSAGE_MESSAGES).count();
            let passage = &messages[start..start + length];
            let score = self.passage_score(passage) + self.date_score(at, at);
            if score > best_score {
                best_score = score;
                best_passage = passage;
            }
        }
        Inside { score: best_score + self.together_score(&messages, session), item: self.best_message(best_passage) }
    }

    /// Of equals, the earliest.
    fn best_message(&mut self, passage: &[MessageMatches]) -> Option<Item> {
        let scored = passage.iter().rev().map(|message| (self.passage_score(&[message]), message[0].item));
        scored.max_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, item)| Item::from_number(item))
    }

    fn date_score(&self, first: i64, last: i64) -> f32 {
        self.period.map_or(0.0, |period| self.date_weight * period.nearness(first, last))
    }

    fn passage_score(&mut self, passage: &[MessageMatches]) -> f32 {
        let usual = self.usual.message;
        // A message's own length counts for only a third.
        self.count(passage, |count, words| per_length(count, (words + 2.0 * usual) / 3.0, usual));
        self.weighted_sum(0)
    }

    fn together_score(&mut self, messages: &[MessageMatches], session: &Extent) -> f32 {
        let usual = self.usual.session;
        self.count(messages, |count, _| per_length(count, session.words, usual));
        self.weighted_sum(self.clauses)
    }

    /// `scale` is given a count of matches, and the length of their message.
    fn count(&mut self, messages: &[MessageMatches], scale: impl Fn(f32, f32) -> f32) {
        self.counts.fill(0.0);
        for message in messages {
            for occurrence in *message {
                self.counts[occurrence.clause] += scale(occurrence.count, occurrence.words);
            }
            for pair in message.windows(2).filter(|pair| pair[0].clause + 1 == pair[1].clause) {
                self.counts[self.clauses + pair[0].clause] += scale(1.0, pair[0].words);
            }
        }
    }

    fn weighted_sum(&self, from: usize) -> f32 {
        self.counts.iter().zip(&self.weights).skip(from).map(|(count, weight)| weight * saturate(*count)).sum()
    }
}
