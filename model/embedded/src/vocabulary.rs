//! Text to tokens and back. Text never becomes a marker such as `<|im_end|>`, whatever it spells.

use std::collections::HashMap;

use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::digits::Digits;
use tokenizers::pre_tokenizers::sequence::Sequence;
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};
use tokenizers::{Model, OffsetReferential, OffsetType, PreTokenizedString, PreTokenizer, SplitDelimiterBehavior};

use crate::gguf::Gguf;
use crate::{Error, Result};

pub type Token = u32;

/// GGUF's token types.
pub const ORDINARY: usize = 1;
pub const CONTROL: usize = 3;
pub const UNUSED: usize = 5;

/// The splitter's backtracking has a limit, so a longer text goes to it in pieces.
const PIECE_BYTES: usize = 16 * 1024;

pub struct Vocabulary {
    splitter: Sequence,
    merger: BPE,
    /// Empty for a marker.
    bytes: Vec<Box<[u8]>>,
    markers: HashMap<String, Token>,
}

impl Vocabulary {
    pub fn load(file: &Gguf) -> Result<Self> {
        let kind = file.text("tokenizer.ggml.model").unwrap_or("missing");
        if kind != "gpt2" {
            return Err(Error::Unsupported(format!("the `{kind}` tokenizer, only byte-level BPE")));
        }
        let splitting = file.text("tokenizer.ggml.pre").unwrap_or("default");
        let lacks = |what: &str| file.damaged(format!("its tokenizer lacks {what}"));
        let tokens = file.texts("tokenizer.ggml.tokens").ok_or_else(|| lacks("tokens"))?;
        let types = file.counts("tokenizer.ggml.token_type").filter(|types| types.len() == tokens.len());
        let types = types.ok_or_else(|| lacks("token types"))?;
        let merges = file.texts("tokenizer.ggml.merges").ok_or_else(|| lacks("merges"))?;
        let merges = merges.iter().filter_map(|pair| pair.split_once(' ')).map(|(a, b)| (a.into(), b.into()));

        let byte_of: HashMap<char, u8> = byte_alphabet().into_iter().zip(0..=u8::MAX).collect();
        let mut ordinary = Vocab::default();
        let mut markers = HashMap::new();
        let mut bytes = Vec::new();
        for ((token, &text), kind) in (0..).zip(&tokens).zip(types) {
            if kind == ORDINARY {
                ordinary.insert(text.to_owned(), token);
                bytes.push(text.chars().filter_map(|letter| byte_of.get(&letter).copied()).collect());
            } else {
                markers.insert(text.to_owned(), token);
                bytes.push(Box::default());
            }
        }
        let merger = BPE::builder()
            .vocab_and_merges(ordinary, merges.collect())
            .ignore_merges(splitting == "llama-bpe")
            .build()
            .map_err(|cause| file.damaged(cause))?;
        Ok(Self { splitter: splitter(splitting)?, merger, bytes, markers })
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn marker(&self, name: &str) -> Option<Token> {
        self.markers.get(name).copied()
    }

    pub fn bytes(&self, token: Token) -> &[u8] {
        &self.bytes[token as usize]
    }

    pub fn encode(&self, mut text: &str, tokens: &mut Vec<Token>) -> Result<()> {
        while !text.is_empty() {
            let piece;
            (piece, text) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
            let mut words = PreTokenizedString::from(piece);
            self.splitter.pre_tokenize(&mut words).map_err(Error::compute)?;
            for (word, ..) in words.get_splits(OffsetReferential::Normalized, OffsetType::None) {
                tokens.extend(self.merger.tokenize(word).map_err(Error::compute)?.iter().map(|token| token.id));
            }
        }
        Ok(())
    }
}

fn splitter(name: &str) -> Result<Sequence> {
    let words = |digits: &str| {
        let pattern = format!(
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        );
        Split::new(SplitPattern::Regex(pattern), SplitDelimiterBehavior::Isolated, false).map_err(Error::compute)
    };
    let bytes = |split_words| ByteLevel::new(false, false, split_words).into();
    Ok(Sequence::new(match name {
        "smollm" => vec![Digits::new(true).into(), bytes(true)],
        "qwen2" => vec![words(r"\p{N}")?.into(), bytes(false)],
        "llama-bpe" | "smaug-bpe" => vec![words(r"\p{N}{1,3}")?.into(), bytes(false)],
        "default" | "gpt-2" => vec![bytes(true)],
        other => return Err(Error::Unsupported(format!("the `{other}` pre-tokenizer"))),
    }))
}

/// The character that stands for each byte: itself if it is visible, else the next one from U+0100 on.
pub fn byte_alphabet() -> [char; 256] {
    let mut spare = '\u{100}'..;
    std::array::from_fn(|byte| match byte as u8 {
        visible @ (b'!'..=b'~' | 0xA1..=0xAC | 0xAE..) => char::from(visible),
        _ => spare.next().unwrap_or_default(),
    })
}
