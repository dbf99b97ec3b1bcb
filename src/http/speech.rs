//! Which of the model's words are streamed as a completion's content.
//!
//! Content cannot be taken back, yet a reply may be thrown away, or turn out to lead up to a tool call. Both mostly
//! show early, so a reply is held back until it is long enough to be taken for the answer.

/// Longer than the sentence or two that models say before a tool call.
pub const LONGEST_PREFACE: usize = 240;
const CUT_OFF: &str = "\n\n[That reply was cut off, and does not count.]";

pub struct Speech {
    /// Bytes of a reply that are held back.
    patience: usize,
    reply: String,
    /// How much of the reply has gone out.
    sent: usize,
    /// All the content that has gone out.
    pub content: String,
}

impl Speech {
    pub fn new(patience: usize) -> Self {
        Self { patience, reply: String::new(), sent: 0, content: String::new() }
    }

    /// Gives the content to send now.
    pub fn hear(&mut self, text: &str) -> String {
        self.reply += if self.reply.is_empty() { text.trim_start() } else { text };
        if self.reply.len() > self.patience { self.release() } else { String::new() }
    }

    /// Ends a reply that led up to a tool call. Gives it if it was held back.
    pub fn preface(&mut self) -> String {
        let reply = std::mem::take(&mut self.reply);
        if std::mem::take(&mut self.sent) == 0 { reply } else { String::new() }
    }

    /// Drops a reply. Gives the content that says so, if any of it has gone out.
    pub fn discard(&mut self) -> String {
        let notice = if self.sent > 0 { CUT_OFF } else { "" };
        self.preface();
        self.content += notice;
        notice.to_owned()
    }

    /// Gives what has not been sent of the answer.
    pub fn conclude(&mut self, answer: &str) -> String {
        if !answer.trim_start().starts_with(&self.reply[..self.sent]) {
            self.sent = 0;
        }
        self.reply = answer.trim_start().to_owned();
        self.release()
    }

    /// Spaces at the end wait for what follows them, since the answer may be trimmed.
    fn release(&mut self) -> String {
        let fresh = self.reply[self.sent..].trim_end();
        let gap = if self.sent == 0 && !self.content.is_empty() { "\n\n" } else { "" };
        let released = format!("{gap}{fresh}");
        self.sent += fresh.len();
        self.content += &released;
        released
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn however_an_answer_is_cut_up_the_content_is_that_answer() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2_000 {
            let pieces: Vec<_> =
                (0..random.usize(..12)).map(|_| ["a", " ", "\n", "记录", "b c"][random.usize(..5)]).collect();
            let mut speech = Speech::new(random.usize(..12));
            let streamed: String = pieces.iter().map(|piece| speech.hear(piece)).collect();
            let answer = pieces.concat();
            assert_eq!(streamed + &speech.conclude(answer.trim()), answer.trim());
            assert_eq!(speech.content, answer.trim());
        }
    }

    #[test]
    fn a_reply_that_went_out_and_was_dropped_is_marked_so() {
        let mut speech = Speech::new(5);
        assert_eq!([speech.hear("Hm."), speech.discard(), speech.hear("A false start")], ["", "", "A false start"]);
        speech.discard();
        speech.conclude("Right.");
        assert_eq!(speech.content, format!("A false start{CUT_OFF}\n\nRight."));
    }
}
