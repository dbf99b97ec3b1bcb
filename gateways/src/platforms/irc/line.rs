//! One line from an IRC server, with IRCv3's tags.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line {
    tags: Vec<(String, String)>,
    /// `nick!user@host`, or a server's name.
    pub source: String,
    pub command: String,
    params: Vec<String>,
}

impl Line {
    /// What is not UTF-8 is read as Latin-1, as clients do.
    pub fn parse(bytes: &[u8]) -> Self {
        let text =
            str::from_utf8(bytes).map_or_else(|_| bytes.iter().copied().map(char::from).collect(), str::to_owned);
        let mut line = Self::default();
        let mut rest = text.trim_end_matches(['\r', '\n']);
        if let Some(tagged) = rest.strip_prefix('@') {
            let tags;
            (tags, rest) = word(tagged);
            let pairs = tags.split(';').map(|tag| tag.split_once('=').unwrap_or((tag, "")));
            line.tags = pairs.map(|(name, value)| (name.to_owned(), unescape(value))).collect();
        }
        if let Some(sourced) = rest.strip_prefix(':') {
            let source;
            (source, rest) = word(sourced);
            line.source = source.to_owned();
        }
        let (command, mut rest) = word(rest);
        line.command = command.to_ascii_uppercase();
        while !rest.is_empty() {
            let param;
            (param, rest) = rest.strip_prefix(':').map_or_else(|| word(rest), |trailing| (trailing, ""));
            line.params.push(param.to_owned());
        }
        line
    }

    pub fn tag(&self, name: &str) -> Option<&str> {
        self.tags.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Empty if it is missing.
    pub fn param(&self, index: usize) -> &str {
        self.params.get(index).map_or("", String::as_str)
    }

    pub fn last(&self) -> &str {
        self.params.last().map_or("", String::as_str)
    }

    pub fn nick(&self) -> &str {
        self.source.split('!').next().unwrap_or_default()
    }
}

fn word(text: &str) -> (&str, &str) {
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim_start_matches(' ')))
}

fn unescape(value: &str) -> String {
    let mut out = String::new();
    let mut characters = value.chars();
    while let Some(character) = characters.next() {
        out.extend(match character {
            '\\' => characters.next().map(|escaped| match escaped {
                ':' => ';',
                's' | 'r' | 'n' => ' ',
                other => other,
            }),
            other => Some(other),
        });
    }
    out
}

/// The text without colours and styles.
pub fn unstyled(text: &str) -> String {
    let digits = |text: &str| text.bytes().take(2).take_while(u8::is_ascii_digit).count();
    let mut pieces = text.split('\x03');
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (foreground, rest) = piece.split_at(digits(piece));
        let background = rest.strip_prefix(',').filter(|rest| !foreground.is_empty() && digits(rest) > 0);
        out.push_str(background.map_or(rest, |rest| rest.split_at(digits(rest)).1));
    }
    out.replace(|c: char| c.is_control() && c != '\t', "")
}

/// Lines of at most `room` bytes, broken at spaces where there are any, with no control character but styles.
pub fn wrap(text: &str, room: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for line in text.lines() {
        let line = line.replace('\t', "    ").replace(|c: char| c.is_control() && !"\x02\x1d".contains(c), "");
        let mut rest = line.trim_end();
        while !rest.is_empty() {
            let fitting = habitus_config::clip::head(rest, room);
            let space = fitting.rfind(' ').filter(|at| fitting.len() < rest.len() && *at > room / 2);
            let (piece, after) = rest.split_at(space.unwrap_or(fitting.len()));
            lines.push(piece.to_owned());
            rest = after.trim_start();
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_tags_source_and_parameters() {
        let line = Line::parse(b"@account=a\\sb;+account=x;bot :n!u@h privmsg  #c :hi :there caf\xe9\r");
        assert_eq!((line.tag("account"), line.tag("bot"), line.nick()), (Some("a b"), Some(""), "n"));
        assert_eq!((line.command.as_str(), line.param(0), line.last()), ("PRIVMSG", "#c", "hi :there café"));
        assert_eq!(unstyled("\x0304,12red\x03, \x02bold\x0f \x033,x"), "red, bold ,x");
    }

    #[test]
    fn any_text_gives_lines_that_fit_and_hold_no_command() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces = ["\r", "\n", "\0", "\x01", "\x03", " ", "@", ":", "\\", "é", "😀", "1", ",", "word", "QUIT"];
        for _ in 0..2000 {
            let text: String = (0..random.usize(..80)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            Line::parse(text.as_bytes());
            assert!(!unstyled(&text).contains(char::is_control));
            let lines = wrap(&text, 20);
            assert!(lines.iter().all(|line| (1..=20).contains(&line.len()) && !line.contains(char::is_control)));
            let visible = |text: &str| text.replace(|c: char| c.is_control() || c == ' ', "");
            assert_eq!(visible(&lines.concat()), visible(&text));
        }
    }
}
