//! Bytes from a terminal, as keys.

use super::MESSAGE_LIMIT;

const ESCAPE: u8 = 0x1b;
const PASTE_END: &[u8] = b"\x1b[201~";
const LONGEST_SEQUENCE: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    /// Typed or pasted.
    Text(String),
    Enter,
    Newline,
    Tab,
    Backspace,
    Delete,
    Left,
    Right,
    Up,
    Down,
    Home,
    End,
    WordLeft,
    WordRight,
    DeleteWordLeft,
    DeleteWordRight,
    /// A letter with Ctrl that has no other name here.
    Control(char),
}

#[derive(Default)]
pub struct Decoder {
    /// The start of a character or an escape sequence or, during a paste, all of it so far.
    pending: Vec<u8>,
    pasting: bool,
}

impl Decoder {
    pub fn feed(&mut self, byte: u8) -> Option<Key> {
        self.pending.push(byte);
        if self.pasting {
            return self.continue_paste();
        }
        let key = match *self.pending {
            [ESCAPE] | [ESCAPE, b'[' | b'O'] => return None,
            [ESCAPE, ESCAPE] => return self.pending.pop().and(None),
            [ESCAPE, b'[', .., 0x20..=0x3f] if self.pending.len() < LONGEST_SEQUENCE => return None,
            [ESCAPE, b'[', b'2', b'0', b'0', b'~'] => {
                self.pasting = true;
                None
            }
            [ESCAPE, b'[' | b'O', ref sequence @ ..] => named(sequence),
            [ESCAPE, byte] => with_alt(byte),
            [.., byte @ (0..0x20 | 0x7f)] => control(byte),
            _ => match std::str::from_utf8(&self.pending) {
                Ok(text) => Some(Key::Text(text.to_owned())),
                Err(error) if error.error_len().is_none() => return None,
                Err(_) => byte.is_ascii().then(|| Key::Text(char::from(byte).into())),
            },
        };
        self.pending.clear();
        key
    }

    /// Whether the last byte was the Escape key, unless more follows at once.
    pub fn may_be_escape(&self) -> bool {
        !self.pasting && self.pending == [ESCAPE]
    }

    fn continue_paste(&mut self) -> Option<Key> {
        if let Some(pasted) = self.pending.strip_suffix(PASTE_END) {
            let text = String::from_utf8_lossy(pasted).replace("\r\n", "\n").replace('\r', "\n");
            *self = Self::default();
            return Some(Key::Text(text));
        }
        // Enough is kept for the editor to refuse it, and for its end to be seen.
        if self.pending.len() > 3 * MESSAGE_LIMIT {
            self.pending.remove(self.pending.len() - PASTE_END.len());
        }
        None
    }
}

fn named(sequence: &[u8]) -> Option<Key> {
    Some(match sequence {
        b"A" => Key::Up,
        b"B" => Key::Down,
        b"C" => Key::Right,
        b"D" => Key::Left,
        b"H" | b"1~" | b"7~" => Key::Home,
        b"F" | b"4~" | b"8~" => Key::End,
        b"3~" => Key::Delete,
        b"1;3C" | b"1;5C" => Key::WordRight,
        b"1;3D" | b"1;5D" => Key::WordLeft,
        b"3;3~" | b"3;5~" => Key::DeleteWordRight,
        b"13;2u" | b"27;2;13~" => Key::Newline,
        b"M" => Key::Enter,
        _ => return None,
    })
}

fn with_alt(byte: u8) -> Option<Key> {
    Some(match byte {
        b'\r' | b'\n' => Key::Newline,
        b'b' => Key::WordLeft,
        b'f' => Key::WordRight,
        b'd' => Key::DeleteWordRight,
        0x7f | 0x08 => Key::DeleteWordLeft,
        _ => return None,
    })
}

fn control(byte: u8) -> Option<Key> {
    Some(match (byte, char::from(byte | 0x60)) {
        (b'\r' | b'\n', _) => Key::Enter,
        (b'\t', _) => Key::Tab,
        (0x7f | 0x08, _) => Key::Backspace,
        (_, 'a') => Key::Home,
        (_, 'e') => Key::End,
        (_, 'b') => Key::Left,
        (_, 'f') => Key::Right,
        (_, 'p') => Key::Up,
        (_, 'n') => Key::Down,
        (_, 'w') => Key::DeleteWordLeft,
        (_, letter @ 'a'..='z') => Key::Control(letter),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(decoder: &mut Decoder, bytes: &[u8]) -> Vec<Key> {
        bytes.iter().filter_map(|byte| decoder.feed(*byte)).collect()
    }

    #[test]
    fn a_paste_is_one_key_and_unknown_sequences_are_dropped() {
        let keys =
            decode(&mut Decoder::default(), "记\x1b[15~\x1b[200~a\r\n\x03b\r\x1b[201~\x1b[1;5D\x03\r".as_bytes());
        let text = |text: &str| Key::Text(text.into());
        assert_eq!(keys, [text("记"), text("a\n\x03b\n"), Key::WordLeft, Key::Control('c'), Key::Enter]);
    }

    #[test]
    fn no_bytes_leave_it_deaf() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut decoder = Decoder::default();
            let noise: Vec<u8> =
                (0..20).map(|_| random.choice([ESCAPE, b'[', b'1', 0xe8]).unwrap() ^ random.u8(..2)).collect();
            let keys = decode(&mut decoder, &[&noise[..], b"\r\r"].concat());
            assert_eq!(keys.last(), Some(&Key::Enter), "{noise:?}");
        }
    }
}
