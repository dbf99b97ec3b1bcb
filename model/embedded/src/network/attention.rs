//! Attention over the keys and values of the tokens read so far.

use std::cell::RefCell;

use half::f16;
use half::slice::HalfFloatSliceExt;
use rayon::prelude::*;

use super::matrix::{Output, View, multiply};
use super::{Architecture, Shape};

/// Tokens widened to `f32` at a time: few enough to stay in the processor's cache.
const SPAN: usize = 128;

/// One head's keys and values, token after token. Half precision halves the largest use of memory.
#[derive(Clone, Default)]
pub struct Head {
    pub keys: Vec<f16>,
    pub values: Vec<f16>,
}

/// Rotary position embedding: each pair of numbers in a head is rotated by an angle that grows with position.
pub struct Rotation {
    architecture: Architecture,
    /// Sine and cosine, for each token and pair.
    angles: Vec<Vec<(f32, f32)>>,
}

impl Rotation {
    pub fn new(architecture: Architecture, frequencies: &[f32], positions: std::ops::Range<usize>) -> Self {
        let at = |position| frequencies.iter().map(|frequency| (position as f32 * frequency).sin_cos()).collect();
        Self { architecture, angles: positions.map(at).collect() }
    }

    /// Rotates every head in `rows`, which has one row for each position.
    pub fn apply(&self, rows: &mut [f32]) {
        for (row, angles) in rows.chunks_mut(rows.len() / self.angles.len()).zip(&self.angles) {
            for head in row.chunks_mut(2 * angles.len()) {
                for (pair, (sin, cos)) in angles.iter().enumerate() {
                    let (a, b) = match self.architecture {
                        Architecture::Llama => (2 * pair, 2 * pair + 1),
                        Architecture::Qwen3 => (pair, pair + angles.len()),
                    };
                    let first = head[a];
                    let second = head[b];
                    head[a] = first * cos - second * sin;
                    head[b] = first * sin + second * cos;
                }
            }
        }
    }
}

/// Adds new tokens' keys and values to `heads`, and returns what each of their queries finds there.
pub fn attend(shape: &Shape, heads: &mut [Head], queries: &[f32], keys: &[f32], values: &[f32]) -> Vec<f32> {
    let width = shape.head_width;
    let group = shape.heads / shape.key_heads;
    let found: Vec<Vec<f32>> = heads
        .par_iter_mut()
        .enumerate()
        .map(|(index, head)| {
            let own = |rows: &[f32], width: usize| -> Vec<f32> {
                rows.chunks(width).skip(index).step_by(shape.key_heads).flatten().copied().collect()
            };
            append(&mut head.keys, &own(keys, width));
            append(&mut head.values, &own(values, width));
            head.attend(&own(queries, group * width), group, width)
        })
        .collect();
    let mut rows = Vec::with_capacity(queries.len());
    for start in (0..queries.len() / shape.key_heads).step_by(group * width) {
        found.iter().for_each(|head| rows.extend(&head[start..start + group * width]));
    }
    rows
}

fn append(halves: &mut Vec<f16>, numbers: &[f32]) {
    let start = halves.len();
    halves.resize(start + numbers.len(), f16::ZERO);
    halves[start..].convert_from_f32_slice(numbers);
}

impl Head {
    /// `queries` has `group` rows for each of the newest tokens.
    fn attend(&self, queries: &[f32], group: usize, width: usize) -> Vec<f32> {
        let rows = queries.len() / width;
        let tokens = self.keys.len() / width;
        let mut weights = vec![0.0; rows * tokens];
        for_each_span_as_f32(&self.keys, width, |start, keys| {
            multiply(View::rows(queries, width), keys.transposed(), &mut weights[start..], tokens, Output::Overwrite);
        });
        let earlier = tokens - rows / group;
        for (row, weights) in weights.chunks_mut(tokens).enumerate() {
            let (past, future) = weights.split_at_mut(earlier + row / group + 1);
            softmax(past, (width as f32).sqrt().recip());
            future.fill(0.0);
        }
        let mut found = vec![0.0; queries.len()];
        for_each_span_as_f32(&self.values, width, |start, values| {
            let weights = View::rows(&weights, tokens).columns(start, values.height());
            multiply(weights, values, &mut found, width, Output::Add);
        });
        found
    }
}

/// Calls `visit` with each span of rows and the number of its first.
fn for_each_span_as_f32(halves: &[f16], width: usize, mut visit: impl FnMut(usize, View)) {
    thread_local!(static WIDE: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) });
    WIDE.with_borrow_mut(|wide| {
        wide.resize(SPAN * width, 0.0);
        for (index, span) in halves.chunks(SPAN * width).enumerate() {
            let wide = &mut wide[..span.len()];
            span.convert_to_f32_slice(wide);
            visit(index * SPAN, View::rows(wide, width));
        }
    });
}

fn softmax(scores: &mut [f32], scale: f32) {
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    let mut total = 0.0;
    for score in scores.iter_mut() {
        // Anything smaller counts for nothing, and subnormal numbers are slow.
        *score = ((*score - highest) * scale).max(-40.0).exp();
        total += *score;
    }
    let share = total.recip();
    scores.iter_mut().for_each(|score| *score *= share);
}
