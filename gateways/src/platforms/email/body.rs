//! Tells what the sender wrote from what they quoted or forwarded, which is outside text.

use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::html::html_to_text;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{Encoding, Message, MessagePart};

/// In lower case. Each starts quoted text in some mail program's HTML.
const HTML_QUOTES: [&str; 5] = ["<blockquote", "gmail_quote", "divrplyfwdmsg", "yahoo_quoted", "moz-forward-container"];

/// What phones add with no mark, and would spoil a command or a pairing code.
const FOOTERS: [&str; 2] = ["Sent from my ", "Get Outlook for "];

pub fn own_and_quoted(mail: &Message, is_forward: bool) -> (String, String) {
    let parts = mail.text_bodies().filter(|part| part.is_text());
    let texts: Vec<String> = parts.map(as_plain).collect();
    let (own, quoted) = split(&texts.join("\n"));
    let has_mail_attached = mail.attachments().any(MessagePart::is_message);
    // With no mark of where the forwarded part starts, all of it may be someone else's.
    if is_forward && quoted.is_empty() && !has_mail_attached { (String::new(), own) } else { (own, quoted) }
}

/// Leaves out the copy of the bot's own mail, and so of the whole thread, which the session has.
pub fn before_history(quoted: &str, bot: &str) -> String {
    let mut lines: Vec<&str> = quoted.lines().collect();
    if let Some(start) = lines.iter().position(|line| line.to_ascii_lowercase().contains(bot)) {
        lines.truncate(start);
        let introduces = |line: &str| line.is_empty() || ["On ", "---", "___"].iter().any(|it| line.starts_with(it));
        while lines.pop_if(|line| introduces(line.trim_start_matches(['>', ' ']))).is_some() {}
    }
    lines.join("\n")
}

/// The bytes as they were sent. The parser converts text to UTF-8, which would spoil a file in another encoding.
pub fn attached(mail: &Message, part: &MessagePart) -> Vec<u8> {
    let raw = mail.raw_message().get(part.raw_body_offset() as usize..part.raw_end_offset() as usize);
    let decoded = raw.filter(|_| part.is_text()).and_then(|raw| match part.encoding {
        Encoding::Base64 => base64_decode(raw),
        Encoding::QuotedPrintable => quoted_printable_decode(raw),
        Encoding::None => Some(raw.to_vec()),
    });
    decoded.unwrap_or_else(|| part.contents().to_vec())
}

fn as_plain(part: &MessagePart) -> String {
    let text = part.text_contents().unwrap_or_default();
    if !part.is_text_html() {
        return text.to_owned();
    }
    let lower = text.to_ascii_lowercase();
    let first = HTML_QUOTES.iter().filter_map(|mark| lower.find(mark)).min();
    let tag_start = first.and_then(|at| lower.as_bytes()[..=at].iter().rposition(|byte| *byte == b'<'));
    let (own, quoted) = text.split_at(tag_start.unwrap_or(text.len()));
    let quoted: String = html_to_text(quoted).lines().flat_map(|line| ["\n> ", line]).collect();
    html_to_text(own) + &quoted
}

fn split(text: &str) -> (String, String) {
    let lines: Vec<&str> = text.lines().collect();
    let end = (0..lines.len()).find(|at| starts_a_copy(&lines[*at..])).unwrap_or(lines.len());
    let mut own = Vec::new();
    let mut quoted = Vec::new();
    let mut is_signature = false;
    for line in &lines[..end] {
        is_signature |= *line == "-- ";
        if FOOTERS.iter().any(|footer| line.starts_with(footer)) && line.len() < 40 {
            continue;
        }
        if line.starts_with('>') {
            quoted.extend(take_attribution(&mut own));
            quoted.push(*line);
        } else if !is_signature {
            own.push(*line);
        }
    }
    quoted.extend(&lines[end..]);
    (own.join("\n").trim().to_owned(), quoted.join("\n"))
}

/// A rule that names a forward, or a copy of a mail's headers, as Outlook writes before what it quotes.
fn starts_a_copy(lines: &[&str]) -> bool {
    let starts = |line: &str, marks: &[&str]| marks.iter().any(|mark| line.trim_start_matches('*').starts_with(mark));
    let first = lines[0].trim();
    let is_rule = first.starts_with("---") && first.ends_with("---") && first.contains(char::is_alphabetic);
    let is_header =
        |line: &&str| starts(line, &["Sent:", "Date:", "Subject:", "Gesendet:", "Envoyé", "发送时间", "主题"]);
    is_rule
        || first == "Begin forwarded message:"
        || (first.len() >= 20 && first.bytes().all(|byte| byte == b'_'))
        || (starts(first, &["From:", "Von:", "De :", "De:", "发件人"]) && lines.iter().skip(1).take(4).any(is_header))
}

/// "On Monday 5 May, X wrote:", which may be wrapped, and in any language has a date and ends in a colon.
fn take_attribution<'a>(own: &mut Vec<&'a str>) -> Vec<&'a str> {
    while own.pop_if(|line| line.trim().is_empty()).is_some() {}
    let is_wrapped = own.len() >= 2 && own[own.len() - 2].starts_with("On ");
    let start = own.len().saturating_sub(if is_wrapped { 2 } else { 1 });
    let has_date = own[start..].iter().any(|line| line.bytes().take(200).filter(u8::is_ascii_digit).count() >= 4);
    let ends_in_colon = own.last().is_some_and(|line| line.trim_end().ends_with([':', '：']));
    if has_date && ends_in_colon { own.split_off(start) } else { Vec::new() }
}

#[cfg(test)]
mod tests {
    use mail_parser::MessageParser;

    use super::*;

    fn own(kind: &str, body: &str, is_forward: bool) -> String {
        let raw = format!("Content-Type: text/{kind}; charset=utf-8\r\n\r\n{}", body.replace('\n', "\r\n"));
        let (own, quoted) = own_and_quoted(&MessageParser::default().parse(&raw).unwrap(), is_forward);
        assert!(quoted.contains("theirs"), "{body}");
        own
    }

    #[test]
    fn quotations_are_not_the_senders_words() {
        for body in [
            "yes\n\nOn Mon, 5 Jan 2026 at 09:00, A <a@b.org>\nwrote:\n\n> theirs\n",
            "Am 05.01.26 um 09:00 schrieb A:\n> theirs\n\nyes\n-- \nMy signature",
            "yes\n\nSent from my iPhone\n\n---------- Forwarded message ---------\nFrom: A\n\ntheirs",
            "yes\n________________________________\nFrom: A\nSent: Monday\n\ntheirs",
            "yes\n\n发件人: A\n发送时间: 2026\n\ntheirs",
        ] {
            assert_eq!(own("plain", body, false), "yes");
        }
        assert_eq!(own("html", "<p>yes</p><div class=\"gmail_quote\">é <p>theirs</p></div>", false), "yes");
        assert_eq!(own("plain", "theirs, with no mark", true), "");
        assert_eq!(own("plain", "Explain this:\n> theirs", false), "Explain this:");
    }

    #[test]
    fn only_the_threads_own_history_is_left_out() {
        let history = "On 5 Jan 2026, Bot\n<Bot@a.org> wrote:\n> earlier";
        assert_eq!(before_history(history, "bot@a.org"), "");
        assert_eq!(before_history(&format!("> pasted\n{history}"), "bot@a.org"), "> pasted");
    }

    #[test]
    fn an_attached_text_keeps_its_bytes() {
        let raw = "Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\nContent-Type: text/csv\r\n\
            Content-Disposition: attachment; filename=a.csv\r\nContent-Transfer-Encoding: base64\r\n\r\n//5hAA==\r\n--b--\r\n";
        let mail = MessageParser::default().parse(raw).unwrap();
        assert_eq!(attached(&mail, mail.attachment(0).unwrap()), b"\xff\xfea\0");
    }
}
