//! Writes one reply: the likeliest token each time, among those that the reply's form allows.

use crate::format::Format;
use crate::grammar::{self, Grammar};
use crate::vocabulary::{Token, Vocabulary};
use crate::{Call, Chat, Engine, Error, Expect, Message, Observer, Reply, Result};

/// A model is stuck when this many tokens are one phrase over and over, at least three times.
const STUCK_TOKENS: usize = 150;
/// SmolLM2 spells this out, so it can turn up in the middle of prose.
const CALL_TAG: &str = "<tool_call>";

pub struct Writer<'a> {
    engine: &'a mut Engine,
    observer: &'a dyn Observer,
    /// The request, then what is written.
    tokens: Vec<Token>,
    start: usize,
    room: usize,
    ends: Vec<Token>,
    reply: Reply,
}

#[derive(Clone, Copy, PartialEq)]
enum Calls {
    NotOffered,
    Allowed,
    Forbidden,
}

/// Why the model stopped writing text.
#[derive(Clone, Copy, PartialEq)]
enum TextEnd {
    Finished,
    CallBegun,
}

impl<'a> Writer<'a> {
    pub fn new(engine: &'a mut Engine, tokens: Vec<Token>, room: usize, observer: &'a dyn Observer) -> Self {
        let ends = Format::end_tokens(&engine.vocabulary);
        Self { engine, observer, start: tokens.len(), tokens, room, ends, reply: Reply::default() }
    }

    pub fn write(mut self, chat: &Chat) -> Result<Reply> {
        match &chat.expect {
            Expect::Json(schema) => {
                let json = self.write_matching(&grammar::pattern(schema)?)?;
                self.emit(&json);
            }
            _ if chat.tools.is_empty() => {
                self.write_text(Calls::NotOffered)?;
            }
            Expect::Text => {
                self.write_text(Calls::Forbidden)?;
            }
            Expect::TextOrCall => self.write_text_or_call(chat)?,
        }
        self.reply.usage.output = self.tokens.len() - self.start;
        Ok(self.reply)
    }

    fn write_text_or_call(&mut self, chat: &Chat) -> Result<()> {
        if !self.leans_to_call(chat.eagerness)? {
            let end = self.write_text(Calls::Allowed)?;
            if end == TextEnd::Finished {
                return Ok(());
            }
        }
        let format = self.engine.format;
        self.tokens.truncate(self.start);
        self.engine.vocabulary.encode(&self.reply.text, &mut self.tokens)?;
        self.tokens.extend(self.engine.vocabulary.marker(format.call_syntax().opening));
        let written = self.write_matching(&format.call_pattern(&chat.tools)?)?;
        self.reply.call = format.parse_call(&written).filter(|call| !is_repeat(call, &chat.messages, format));
        if self.reply.call.is_none() && !self.reply.cut_short && self.reply.text.trim().is_empty() {
            self.tokens.truncate(self.start);
            self.write_text(Calls::Forbidden)?;
        }
        Ok(())
    }

    fn leans_to_call(&mut self, eagerness: f32) -> Result<bool> {
        let Some(call_token) = self.engine.format.call_token(&self.engine.vocabulary)? else { return Ok(false) };
        let (scores, _) = self.engine.score(&self.tokens, self.observer)?;
        Ok(scores[call_token as usize] + eagerness > scores[best(scores, |_| true)? as usize])
    }

    fn write_text(&mut self, calls: Calls) -> Result<TextEnd> {
        let call_token = self.engine.format.call_token(&self.engine.vocabulary)?.filter(|_| calls != Calls::NotOffered);
        let mut held = Vec::new();
        while self.may_go_on() {
            let is_first = self.tokens.len() == self.start;
            let (scores, vocabulary) = self.engine.score(&self.tokens, self.observer)?;
            let is_text = |token| !vocabulary.bytes(token).is_empty();
            let opens_call = |token| Some(token) == call_token && (is_first || !is_text(token));
            let token = best(scores, |token| match opens_call(token) {
                true => calls == Calls::Allowed,
                false => is_text(token) || (!is_first && self.ends.contains(&token)),
            })?;
            if opens_call(token) || !is_text(token) {
                let end = if opens_call(token) { TextEnd::CallBegun } else { TextEnd::Finished };
                self.emit(&String::from_utf8_lossy(&held));
                return Ok(end);
            }
            self.tokens.push(token);
            held.extend(vocabulary.bytes(token));
            let tag = if calls == Calls::NotOffered { "" } else { CALL_TAG };
            let (text, found_tag) = take_showable(&mut held, tag);
            self.emit(&text);
            if found_tag {
                return Ok(if calls == Calls::Allowed { TextEnd::CallBegun } else { TextEnd::Finished });
            }
        }
        Ok(TextEnd::Finished)
    }

    /// Writes text that matches `pattern`, or the start of such text if the reply is cut short.
    fn write_matching(&mut self, pattern: &str) -> Result<String> {
        let mut grammar = Grammar::new(pattern)?;
        let mut written = Vec::new();
        loop {
            let (forced, is_last) = grammar.forced();
            if is_last {
                written.extend(forced);
                break;
            }
            for token in leading_tokens(&self.engine.vocabulary, &forced)? {
                self.accept(token, &mut grammar, &mut written);
            }
            if !self.may_go_on() {
                break;
            }
            let may_end = grammar.may_end();
            let (scores, vocabulary) = self.engine.score(&self.tokens, self.observer)?;
            let token = best(scores, |token| {
                grammar.allows(vocabulary.bytes(token)) || (may_end && self.ends.contains(&token))
            })?;
            if self.ends.contains(&token) {
                break;
            }
            self.accept(token, &mut grammar, &mut written);
        }
        Ok(String::from_utf8_lossy(&written).into_owned())
    }

    fn accept(&mut self, token: Token, grammar: &mut Grammar, written: &mut Vec<u8>) {
        let bytes = self.engine.vocabulary.bytes(token);
        if grammar.allows(bytes) {
            grammar.advance(bytes);
            written.extend(bytes);
            self.tokens.push(token);
        }
    }

    fn may_go_on(&mut self) -> bool {
        let written = &self.tokens[self.start..];
        self.reply.cut_short = written.len() >= self.room || is_stuck(written);
        !self.reply.cut_short
    }

    fn emit(&mut self, text: &str) {
        if !text.is_empty() {
            self.observer.text(text);
            self.reply.text.push_str(text);
        }
    }
}

fn best(scores: &[f32], mut allowed: impl FnMut(Token) -> bool) -> Result<Token> {
    let mut best = None;
    let mut highest = f32::NEG_INFINITY;
    for (token, &score) in (0..).zip(scores) {
        if score > highest && allowed(token) {
            best = Some(token);
            highest = score;
        }
    }
    best.ok_or_else(|| Error::compute("it scored no usable token, so its file is probably corrupt"))
}

/// Text that has no alternative is read in one batch. Its last token is left to the model, which may know a longer one.
fn leading_tokens(vocabulary: &Vocabulary, forced: &[u8]) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    vocabulary.encode(str::from_utf8(forced).unwrap_or_default(), &mut tokens)?;
    tokens.pop();
    Ok(tokens)
}

/// Takes the text that can be shown: all but half a character or what may become `tag`. Says if `tag` is there.
fn take_showable(held: &mut Vec<u8>, tag: &str) -> (String, bool) {
    let unfinished = held.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let may_finish = str::from_utf8(unfinished).is_err_and(|error| error.error_len().is_none());
    let whole = held.len() - if may_finish { unfinished.len() } else { 0 };
    let agrees = |start: &usize| !tag.is_empty() && held[*start..].iter().zip(tag.as_bytes()).all(|(a, b)| a == b);
    let tag_start = (0..whole).find(agrees);
    let found_tag = tag_start.is_some_and(|start| held.len() - start >= tag.len());
    let shown: Vec<u8> = held.drain(..tag_start.unwrap_or(whole)).collect();
    (String::from_utf8_lossy(&shown).into_owned(), found_tag)
}

fn is_stuck(written: &[Token]) -> bool {
    let Some(tail) = written.last_chunk::<STUCK_TOKENS>() else { return false };
    (1..=STUCK_TOKENS / 3).any(|period| tail[period..] == tail[..STUCK_TOKENS - period])
}

/// Small models repeat a call when they should answer. Only the stronger ones may come back to one after another.
fn is_repeat(call: &Call, messages: &[Message], format: Format) -> bool {
    let turn = messages.iter().rev().take_while(|message| !matches!(message, Message::User(_)));
    let earlier = turn.flat_map(|message| match message {
        Message::Assistant { calls, .. } => calls.as_slice(),
        _ => &[],
    });
    earlier.take(if format == Format::Smol { usize::MAX } else { 1 }).any(|other| other == call)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_released_whole_wherever_tokens_split_it() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let mut rest = "a < b, <tool> 日本語 🙂<tool_call>[]".as_bytes();
            let mut held = Vec::new();
            let mut shown = String::new();
            loop {
                held.extend(rest.split_off(..random.usize(1..=rest.len().min(5))).unwrap());
                let (text, found_tag) = take_showable(&mut held, CALL_TAG);
                shown += &text;
                if found_tag {
                    break;
                }
            }
            assert_eq!(shown, "a < b, <tool> 日本語 🙂");
        }
    }

    #[test]
    fn only_long_repetition_counts_as_stuck() {
        let cycle = |period: Token, length| (0..length).map(|index| index % period).collect::<Vec<Token>>();
        assert!(is_stuck(&cycle(1, 150)) && is_stuck(&cycle(50, 400)));
        assert!(!is_stuck(&cycle(1, 149)) && !is_stuck(&cycle(51, 400)));
    }
}
