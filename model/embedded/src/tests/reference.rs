//! The two architectures as they are defined, one number at a time, on the weights as Hugging Face lays them out.

use super::tiny::{HEAD_WIDTH, HEADS, KEY_HEADS, LAYERS, ROTARY_BASE, Tiny};

type Row = Vec<f32>;

/// The score of every token as the one after `tokens`.
pub fn scores(model: &Tiny, tokens: &[u32]) -> Row {
    let weight = |name: &str| &model.tensors[&format!("{name}.weight")].1;
    let embed = |&token: &u32| weight("model.embed_tokens")[token as usize * model.width..][..model.width].to_vec();
    let mut states: Vec<Row> = tokens.iter().map(embed).collect();
    for layer in 0..LAYERS {
        let weight = |part: &str| weight(&format!("model.layers.{layer}.{part}"));
        let mut keys = Vec::new();
        let mut values = Vec::new();
        for (position, state) in states.iter_mut().enumerate() {
            let input = norm(state, weight("input_layernorm"));
            let heads = |letter: &str| -> Vec<Row> {
                let prepare = |head: &[f32]| match (letter, model.architecture) {
                    ("v", _) => head.to_vec(),
                    (_, "qwen3") => rotate(&norm(head, weight(&format!("self_attn.{letter}_norm"))), position),
                    _ => rotate(head, position),
                };
                project(weight(&format!("self_attn.{letter}_proj")), &input).chunks(HEAD_WIDTH).map(prepare).collect()
            };
            keys.push(heads("k"));
            values.push(heads("v"));
            let mut found = Row::new();
            for (head, query) in heads("q").iter().enumerate() {
                let shared = head / (HEADS / KEY_HEADS);
                let pull = |key: &Vec<Row>| (dot(query, &key[shared]) / (HEAD_WIDTH as f32).sqrt()).exp();
                let pulls: Row = keys.iter().map(pull).collect();
                let mix =
                    |at: usize| pulls.iter().zip(&values).map(|(pull, value)| pull * value[shared][at]).sum::<f32>();
                found.extend((0..HEAD_WIDTH).map(|at| mix(at) / pulls.iter().sum::<f32>()));
            }
            *state = sum(state, &project(weight("self_attn.o_proj"), &found));
            let input = norm(state, weight("post_attention_layernorm"));
            let gates = project(weight("mlp.gate_proj"), &input);
            let ups = project(weight("mlp.up_proj"), &input);
            let inner: Row = gates.iter().zip(ups).map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
            *state = sum(state, &project(weight("mlp.down_proj"), &inner));
        }
    }
    project(weight("lm_head"), &norm(states.last().unwrap(), weight("model.norm")))
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn sum(a: &[f32], b: &[f32]) -> Row {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn project(matrix: &[f32], input: &[f32]) -> Row {
    matrix.chunks(input.len()).map(|row| dot(row, input)).collect()
}

fn norm(row: &[f32], weights: &[f32]) -> Row {
    let size = (dot(row, row) / row.len() as f32 + 1e-6).sqrt();
    row.iter().zip(weights).map(|(x, weight)| x / size * weight).collect()
}

fn rotate(head: &[f32], position: usize) -> Row {
    let half = HEAD_WIDTH / 2;
    let turned = |at: usize| {
        let angle = position as f32 * ROTARY_BASE.powf(-2.0 * (at % half) as f32 / HEAD_WIDTH as f32);
        head[at] * angle.cos() + if at < half { -head[at + half] } else { head[at - half] } * angle.sin()
    };
    (0..HEAD_WIDTH).map(turned).collect()
}
