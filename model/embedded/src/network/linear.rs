//! Quantised weights, used where they lie in the mapped file.
//!
//! candle picks its kernels at run time, so no build flags are needed.

use std::cell::RefCell;
use std::marker::PhantomData;

use candle_core::quantized::k_quants::*;
use candle_core::quantized::{GgmlDType, GgmlType};
use half::{bf16, f16};
use rayon::prelude::*;

use super::matrix::{Output, View, multiply, transpose};
use crate::gguf::{Gguf, StoredTensor};
use crate::{Error, Result};

/// From this many tokens on, it pays to widen the weights to `f32` for a true matrix product.
const WIDEN_FROM_TOKENS: usize = 12;
/// Outputs in one piece of work.
const STRIP: usize = 192;

pub struct Linear(Box<dyn Weights>);

impl Linear {
    pub fn load(file: &Gguf, name: &str, outputs: usize, inputs: usize) -> Result<Self> {
        Self::new(file.tensor(name, &[outputs, inputs])?, inputs)
    }

    fn new(stored: StoredTensor, inputs: usize) -> Result<Self> {
        fn of<T: GgmlType + 'static>(stored: StoredTensor, inputs: usize) -> Box<dyn Weights> {
            Box::new(Blocks { stored, inputs, kind: PhantomData::<T> })
        }
        let build = match stored.dtype {
            GgmlDType::F32 => of::<f32>,
            GgmlDType::F16 => of::<f16>,
            GgmlDType::BF16 => of::<bf16>,
            GgmlDType::Q4_0 => of::<BlockQ4_0>,
            GgmlDType::Q4_1 => of::<BlockQ4_1>,
            GgmlDType::Q5_0 => of::<BlockQ5_0>,
            GgmlDType::Q5_1 => of::<BlockQ5_1>,
            GgmlDType::Q8_0 => of::<BlockQ8_0>,
            GgmlDType::Q2K => of::<BlockQ2K>,
            GgmlDType::Q3K => of::<BlockQ3K>,
            GgmlDType::Q4K => of::<BlockQ4K>,
            GgmlDType::Q5K => of::<BlockQ5K>,
            GgmlDType::Q6K => of::<BlockQ6K>,
            other => return Err(Error::Unsupported(format!("weights of type {other:?}"))),
        };
        Ok(Self(build(stored, inputs)))
    }

    pub fn row(&self, index: usize) -> Vec<f32> {
        self.0.row(index)
    }

    /// One row of outputs for each row of inputs.
    pub fn apply(&self, rows: &[f32]) -> Vec<f32> {
        self.0.apply(rows)
    }
}

pub fn vector(file: &Gguf, name: &str, length: usize) -> Result<Vec<f32>> {
    Ok(Linear::new(file.tensor(name, &[length])?, length)?.row(0))
}

trait Weights: Send + Sync {
    fn row(&self, index: usize) -> Vec<f32>;
    fn apply(&self, rows: &[f32]) -> Vec<f32>;
}

struct Blocks<T> {
    stored: StoredTensor,
    inputs: usize,
    kind: PhantomData<T>,
}

impl<T: GgmlType> Blocks<T> {
    fn blocks(&self) -> &[T] {
        // SAFETY: a block is plain numbers, valid in every bit pattern.
        unsafe { self.stored.bytes().align_to() }.1
    }

    fn per_row(&self) -> usize {
        self.inputs / T::BLCK_SIZE
    }

    /// Runs `work` on each strip of weights, for which it fills in every token's value of one output after another.
    /// Rayon's pool, unlike candle's, does not spin on a thread that a busy machine has put aside.
    fn by_strips(&self, tokens: usize, work: impl Fn(&[T], &mut [f32]) + Sync) -> Vec<f32> {
        let mut outputs = vec![0.0; self.blocks().len() / self.per_row() * tokens];
        let strips = self.blocks().par_chunks(STRIP * self.per_row()).zip(outputs.par_chunks_mut(STRIP * tokens));
        strips.with_max_len(1).for_each(|(weights, outputs)| work(weights, outputs));
        if tokens == 1 { outputs } else { transpose(&outputs, tokens) }
    }

    fn dot_products(&self, rows: &[f32], tokens: usize) -> Vec<f32> {
        let mut quantised = vec![T::VecDotType::zeros(); tokens * self.per_row()];
        T::VecDotType::from_float(rows, &mut quantised);
        self.by_strips(tokens, |weights, outputs| {
            for (weights, outputs) in weights.chunks(self.per_row()).zip(outputs.chunks_mut(tokens)) {
                for (row, output) in quantised.chunks(self.per_row()).zip(outputs) {
                    *output = T::vec_dot(self.inputs, weights, row);
                }
            }
        })
    }

    /// With tokens as columns, `gemm` need not repack the weights, which doubles its speed on a few tokens.
    fn matrix_product(&self, rows: &[f32], tokens: usize) -> Vec<f32> {
        thread_local!(static WIDE: RefCell<Vec<f32>> = const { RefCell::new(Vec::new()) });
        let columns = transpose(rows, self.inputs);
        self.by_strips(tokens, |weights, outputs| {
            WIDE.with_borrow_mut(|wide| {
                let length = weights.len() * T::BLCK_SIZE;
                wide.resize(wide.len().max(length), 0.0);
                T::to_float(weights, &mut wide[..length]);
                let weights = View::rows(&wide[..length], self.inputs);
                multiply(weights, View::rows(&columns, tokens), outputs, tokens, Output::Overwrite);
            });
        })
    }
}

impl<T: GgmlType> Weights for Blocks<T> {
    fn row(&self, index: usize) -> Vec<f32> {
        let mut row = vec![0.0; self.inputs];
        T::to_float(&self.blocks()[index * self.per_row()..][..self.per_row()], &mut row);
        row
    }

    fn apply(&self, rows: &[f32]) -> Vec<f32> {
        match rows.len() / self.inputs {
            tokens @ WIDEN_FROM_TOKENS.. => self.matrix_product(rows, tokens),
            tokens => self.dot_products(rows, tokens),
        }
    }
}
