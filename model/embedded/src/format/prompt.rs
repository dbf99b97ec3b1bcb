//! Tokens built from two kinds of text: ours, in which markers count, and everyone else's, in which they do not.

use crate::Result;
use crate::vocabulary::{Token, Vocabulary};

pub struct Prompt<'a> {
    vocabulary: &'a Vocabulary,
    tokens: Vec<Token>,
    /// Text since the last marker, which is encoded in one piece.
    open: String,
}

impl<'a> Prompt<'a> {
    pub fn new(vocabulary: &'a Vocabulary) -> Self {
        Self { vocabulary, tokens: Vec::new(), open: String::new() }
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.open.push_str(text);
        self
    }

    /// Like `text`, but whatever spells one of the model's markers becomes that marker.
    pub fn markup(&mut self, markup: &str) -> Result<&mut Self> {
        for piece in markup.split_inclusive('>') {
            let tag = piece.rfind('<').map(|start| piece.split_at(start));
            match tag.and_then(|(before, tag)| Some((before, self.vocabulary.marker(tag)?))) {
                Some((before, marker)) => {
                    self.text(before).boundary()?;
                    self.tokens.push(marker);
                }
                None => self.open.push_str(piece),
            }
        }
        Ok(self)
    }

    /// Ends a token here, and counts the tokens so far.
    pub fn boundary(&mut self) -> Result<usize> {
        self.vocabulary.encode(&std::mem::take(&mut self.open), &mut self.tokens)?;
        Ok(self.tokens.len())
    }

    pub fn finish(mut self) -> Result<Vec<Token>> {
        self.boundary()?;
        Ok(self.tokens)
    }
}
