//! Approvals and questions in a chat. A button sends the same command that can be typed where there are none.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail};
use habitus_config::clip;
use habitus_gateways::{Button, Content};
use habitus_memory::OWNER;
use habitus_memory::journal::LineageId;

use super::Switchboard;
use super::chat::Chat;
use super::inbox::Letter;
use super::pairing::random_code;
use super::reply::fenced;
use crate::outbox::{Framing, Target};
use crate::protocol::{Command, Decision, Event};
use crate::tools::memory::A_GUEST_SPOKE;

const CODE_LENGTH: usize = 4;
const LONGEST_LABEL: usize = 40;

/// What waits for an answer, oldest first. A session numbers its questions from one again whenever it is opened, so
/// each gets a code here that no old button can hold.
#[derive(Default)]
pub struct Asked(Mutex<Vec<Ask>>);

#[derive(Clone)]
struct Ask {
    code: String,
    /// The chat whose session waits, which need not be where it was shown.
    chat: Chat,
    lineage: LineageId,
    id: u64,
    /// `None` for an approval.
    choices: Option<Vec<String>>,
}

impl Asked {
    fn all(&self) -> MutexGuard<'_, Vec<Ask>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn find(&self, matches: impl Fn(&Ask) -> bool) -> Option<Ask> {
        self.all().iter().rfind(|ask| matches(ask)).cloned()
    }

    pub fn forget(&self, chat: &Chat) {
        self.all().retain(|ask| ask.chat != *chat);
    }
}

pub fn button(label: &str, data: String) -> Button {
    Button { label: clip::line(label, LONGEST_LABEL), data }
}

impl Switchboard {
    /// Puts a session's question or approval to whoever may answer it. `speaker` began the turn.
    pub(super) async fn put(&self, chat: &Chat, lineage: LineageId, speaker: &str, event: Event) -> Result<()> {
        let code = random_code(CODE_LENGTH);
        let answers = chat.standing(&self.home().db)?.answers;
        let register =
            |id, choices| self.asked.all().push(Ask { code: code.clone(), chat: chat.clone(), lineage, id, choices });
        let (target, text, framing) = match event {
            Event::Question { id, text, choices } => {
                let numbered = (1..).zip(&choices);
                let lines: String = numbered.clone().map(|(number, choice)| format!("\n{number}. {choice}")).collect();
                let buttons =
                    numbered.map(|(number, choice)| button(choice, format!("/answer {code} {number}"))).collect();
                register(id, Some(choices));
                (chat.target(), format!("{text}\n{lines}"), Framing { answers, buttons, replaces: None })
            }
            Event::Approval { id, action, rule } => {
                register(id, None);
                let (text, buttons) = approval(chat, &code, &action, &rule);
                if chat.is_owners() || speaker == OWNER {
                    (chat.target(), text, Framing { answers, buttons, replaces: None })
                } else if let Some((gateway, at)) = self.owners_chat().await? {
                    self.tell(&chat.gateway, &chat.at, answers, "That needs my owner's approval, so I have asked.")?;
                    (Target::chat(&gateway, &at), text, Framing { buttons, ..Framing::default() })
                } else {
                    bail!("that needs my owner's approval, and I cannot reach them");
                }
            }
            _ => return Ok(()),
        };
        self.post(&target, &text, &framing)
    }

    /// False if it no longer waits, as when it was answered in the dashboard.
    fn settle(&self, ask: &Ask, reply: Command) -> bool {
        self.asked.all().retain(|other| other.code != ask.code);
        self.daemon.hub.settle(ask.lineage, ask.id, |_| Ok(reply)).is_some()
    }

    fn decide(&self, ask: &Ask, decision: Decision) -> bool {
        self.settle(ask, Command::Decide { id: ask.id, decision })
    }

    /// Refuses all that a chat's session waits for, and says whether there was anything.
    pub(super) fn refuse_all(&self, chat: &Chat) -> bool {
        let waiting: Vec<Ask> = self.asked.all().iter().filter(|ask| ask.chat == *chat).cloned().collect();
        waiting.iter().filter(|ask| self.decide(ask, Decision::Deny)).count() > 0
    }

    /// The owner's `/approve` or `/deny`. Gives what to say, or `None` if it is about no approval.
    pub(super) fn take_decision(&self, chat: &Chat, command: &str, rest: &str) -> Result<Option<String>> {
        let mut code = None;
        let mut decision = Decision::Once;
        for word in rest.split_whitespace() {
            match word.to_lowercase().as_str() {
                "once" => decision = Decision::Once,
                "session" => decision = Decision::Session,
                "always" => decision = Decision::Always,
                _ => code = Some(word.to_uppercase()),
            }
        }
        let is_meant = |ask: &Ask| code.as_ref().map_or(ask.chat == *chat, |code| ask.code == *code);
        let Some(ask) = self.asked.find(|ask| ask.choices.is_none() && is_meant(ask)) else { return Ok(None) };
        let decision = if command == "deny" { Decision::Deny } else { decision };
        let said = match decision {
            Decision::Deny => "Refused.",
            Decision::Once => "Allowed.",
            Decision::Always if ask.chat.is_owners() => "Allowed from now on; /approvals can take that back.",
            Decision::Session | Decision::Always => "Allowed for this session.",
        };
        Ok(self.decide(&ask, decision).then(|| said.to_owned()))
    }

    /// `/answer CODE NUMBER`, from a button under a question.
    pub(super) fn take_choice(&self, chat: &Chat, rest: &str) -> Result<()> {
        let (code, number) = rest.split_once(' ').unwrap_or((rest, ""));
        let is_here = |ask: &Ask| ask.chat.gateway == chat.gateway && ask.chat.person == chat.person;
        let answered = self.asked.find(|ask| ask.code == code && is_here(ask)).and_then(|ask| {
            let text = ask.choices.as_ref()?.get(number.parse::<usize>().ok()?.checked_sub(1)?)?.clone();
            self.settle(&ask, Command::Answer { id: ask.id, text }).then_some(())
        });
        answered.context("that question no longer waits for an answer")
    }

    /// Whether a message was the answer to what its own chat's session waits for.
    pub(super) fn take_plain_answer(&self, chat: &Chat, letter: &Letter) -> Result<bool> {
        let Some(ask) = self.asked.find(|ask| ask.chat == *chat) else { return Ok(false) };
        let has_files = matches!(&letter.incoming.content, Content::Message(message) if !message.files.is_empty());
        let text = self.home().config.secrets.mask(letter.text()).into_owned();
        Ok(match (&ask.choices, decision_in(&text)) {
            (Some(_), _) if !has_files => {
                if chat.is_group() && letter.person != OWNER {
                    let journal = self.home().journal;
                    journal.set_state(&journal.first_in_lineage(ask.lineage)?, A_GUEST_SPOKE, &true)?;
                }
                self.settle(&ask, Command::Answer { id: ask.id, text })
            }
            (None, Some(decision)) if letter.person == OWNER => self.decide(&ask, decision),
            // Their mind is elsewhere, and the turn cannot hear them until it stops waiting.
            _ if chat.is_owners() || ask.choices.is_some() => {
                self.decide(&ask, Decision::Deny);
                false
            }
            _ => false,
        })
    }
}

fn approval(chat: &Chat, code: &str, action: &str, rule: &str) -> (String, Vec<Button>) {
    let mut buttons = vec![button("Allow", format!("/approve {code}")), button("Deny", format!("/deny {code}"))];
    buttons.insert(1, button("For this session", format!("/approve {code} session")));
    let commands = format!("`/approve {code}` or `/deny {code}`");
    let (who, how) = match chat.is_owners() {
        true => (String::new(), format!("Answer `yes`, `no`, `session` or `always` (or {commands}).")),
        false => (format!(" for `{}`", clip::line(&chat.person, 80).replace('`', "'")), format!("Answer {commands}.")),
    };
    (format!("May I do this{who}?\n\n{}\n\n{how}", fenced(&format!("{action}\n\nThe rule: {rule}"))), buttons)
}

/// The whole of the first line must be the word, so that "yes, but…" allows nothing. A mail's signature may follow.
fn decision_in(text: &str) -> Option<Decision> {
    let mut lines = text.lines();
    let word = lines.next()?.trim().trim_end_matches(['.', '!', '。', '！']).to_lowercase();
    if lines.next().is_some_and(|line| !line.trim().is_empty()) {
        return None;
    }
    match word.as_str() {
        "y" | "yes" | "ok" | "allow" | "approve" | "once" | "是" | "好" | "可以" | "同意" | "允许" => {
            Some(Decision::Once)
        }
        "session" => Some(Decision::Session),
        "always" => Some(Decision::Always),
        "n" | "no" | "deny" | "不" | "否" | "不行" | "拒绝" => Some(Decision::Deny),
        _ => None,
    }
}
