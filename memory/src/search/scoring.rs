//! The three parts of BM25.

const SATURATION: f32 = 1.2;
const LENGTH_PENALTY: f32 = 0.6;

/// Each further match adds less.
pub(super) fn saturate(count: f32) -> f32 {
    count * (SATURATION + 1.0) / (count + SATURATION)
}

/// Matches count for less in a text that is longer than usual.
pub(super) fn per_length(count: f32, words: f32, usual_words: f32) -> f32 {
    count / (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * words / usual_words)
}

/// The weight of a match that `holders` out of `total` texts have.
pub(super) fn rarity(holders: f32, total: f32) -> f32 {
    (1.0 + (total - holders + 0.5).max(0.5) / (holders + 0.5)).ln()
}
