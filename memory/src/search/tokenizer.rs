//! Handing our own terms to tantivy.

use tantivy::tokenizer::{Token, TokenStream, Tokenizer, TokenizerManager};

use crate::words::{self, Shape};

pub(super) fn tokenizers() -> TokenizerManager {
    // tantivy looks up its default tokenizer even for fields of numbers.
    let manager = TokenizerManager::default();
    manager.register("words", Terms::default());
    manager.register("characters", Terms { characters: true, ..Terms::default() });
    manager
}

/// Reuses its buffers from one text to the next.
#[derive(Clone, Default)]
struct Terms {
    /// Whether it gives only single characters, or everything else.
    characters: bool,
    joined: String,
    /// Where each term ends in `joined`, and its position.
    ends: Vec<(usize, usize)>,
    next: usize,
    token: Token,
}

impl Tokenizer for Terms {
    type TokenStream<'a> = Stream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Stream<'a> {
        self.joined.clear();
        self.ends.clear();
        self.next = 0;
        words::each(text, |token| {
            if matches!(token.shape, Shape::Character | Shape::Lone) == self.characters {
                self.joined.push_str(token.term);
                self.ends.push((self.joined.len(), token.position));
            }
        });
        Stream(self)
    }
}

struct Stream<'a>(&'a mut Terms);

impl TokenStream for Stream<'_> {
    fn advance(&mut self) -> bool {
        let Terms { joined, ends, next, token, .. } = &mut *self.0;
        let Some(&(end, position)) = ends.get(*next) else { return false };
        let start = next.checked_sub(1).map_or(0, |previous| ends[previous].0);
        joined[start..end].clone_into(&mut token.text);
        token.position = position;
        *next += 1;
        true
    }

    fn token(&self) -> &Token {
        &self.0.token
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.0.token
    }
}
