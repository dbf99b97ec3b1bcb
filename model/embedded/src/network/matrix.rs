//! A safe way to call `gemm`, candle's matrix product, on borrowed numbers and on the calling thread.

use rayon::prelude::*;

/// As many numbers as share a cache line.
const LINE: usize = 16;

#[derive(Clone, Copy)]
pub struct View<'a> {
    numbers: &'a [f32],
    height: usize,
    width: usize,
    row_step: usize,
    column_step: usize,
}

impl<'a> View<'a> {
    pub fn rows(numbers: &'a [f32], width: usize) -> Self {
        Self { numbers, height: numbers.len() / width, width, row_step: width, column_step: 1 }
    }

    pub fn height(&self) -> usize {
        self.height
    }

    pub fn transposed(self) -> Self {
        Self { height: self.width, width: self.height, row_step: self.column_step, column_step: self.row_step, ..self }
    }

    pub fn columns(self, start: usize, width: usize) -> Self {
        assert!(start + width <= self.width);
        Self { numbers: &self.numbers[start * self.column_step..], width, ..self }
    }
}

/// What becomes of the numbers that are already where a product goes.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Overwrite,
    Add,
}

/// Writes or adds `left × right` to `product`, whose rows start `row_step` apart.
pub fn multiply(left: View, right: View, product: &mut [f32], row_step: usize, output: Output) {
    assert!(left.width == right.height && (left.height - 1) * row_step + right.width <= product.len());
    // SAFETY: a view lies within its numbers by construction, and the product's extent was just checked.
    unsafe {
        gemm::gemm(
            left.height,
            right.width,
            left.width,
            product.as_mut_ptr(),
            1,
            row_step as isize,
            output == Output::Add,
            left.numbers.as_ptr(),
            left.column_step as isize,
            left.row_step as isize,
            right.numbers.as_ptr(),
            right.column_step as isize,
            right.row_step as isize,
            1.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}

pub fn transpose(rows: &[f32], width: usize) -> Vec<f32> {
    let height = rows.len() / width;
    let mut columns = vec![0.0; rows.len()];
    columns.par_chunks_mut(LINE * height).enumerate().for_each(|(band, columns)| {
        for (block, rows) in rows.chunks(LINE * width).enumerate() {
            for (offset, column) in columns.chunks_mut(height).enumerate() {
                let numbers = rows[band * LINE + offset..].iter().step_by(width);
                column[block * LINE..].iter_mut().zip(numbers).for_each(|(slot, number)| *slot = *number);
            }
        }
    });
    columns
}
