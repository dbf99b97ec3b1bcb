//! The whole engine on generated models.

mod llama_cpp;
mod reference;
mod tiny;

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;

use serde_json::json;
use tempfile::TempDir;

use self::tiny::Tiny;
use crate::vocabulary::Token;
use crate::*;

/// Cancels after this many checks.
struct Patience(Cell<usize>);

fn patient() -> Patience {
    Patience(usize::MAX.into())
}

impl Observer for Patience {
    fn allow_download(&self, _: &str, _: u64) -> bool {
        false
    }
    fn progress(&self, _: Stage, _: u64, _: u64) {}
    fn notice(&self, _: &str) {}
    fn text(&self, _: &str) {}
    fn cancelled(&self) -> bool {
        self.0.replace(self.0.get().saturating_sub(1)) == 0
    }
}

struct Converted(TempDir);

impl Converted {
    fn new(model: &Tiny) -> Self {
        let converted = Self(tempfile::tempdir().unwrap());
        model.save(converted.0.path());
        convert::run(converted.0.path(), &converted.file(), &patient()).unwrap();
        converted
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("tiny.gguf")
    }

    fn prefixes(&self) -> PathBuf {
        self.0.path().join("prefixes")
    }

    fn load(&self) -> Result<Engine> {
        let options = Options { window: 2048, max_memory: None, threads: Some(2), prefixes: self.prefixes() };
        Engine::load("tiny", &self.file(), &options, &patient())
    }
}

fn some_tokens(count: usize) -> Vec<Token> {
    let mut random = fastrand::Rng::with_seed(5);
    (0..count).map(|_| random.u32(32..127)).collect()
}

fn scores(engine: &mut Engine, tokens: &[Token]) -> Vec<f32> {
    engine.score(tokens, &patient()).unwrap().0.to_vec()
}

#[track_caller]
fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len());
    let is_close = |(a, b): (&f32, &f32)| (a - b).abs() < tolerance;
    assert!(actual.iter().zip(expected).all(is_close), "{actual:?}\nis not\n{expected:?}");
}

fn chat(request: &str) -> Chat {
    let messages = vec![Message::User(request.into())];
    Chat { stable: "Be brief. ".repeat(20), messages, max_tokens: Some(12), ..Chat::default() }
}

#[test]
fn both_architectures_score_as_defined_however_the_tokens_arrive() {
    for architecture in ["qwen3", "llama"] {
        let model = Tiny::random(architecture, 56);
        let tokens = some_tokens(150);
        let mut engine = Converted::new(&model).load().unwrap();
        // A large batch, a small one, one token, and a step back.
        for length in [140, 149, 150, 70] {
            assert_close(&scores(&mut engine, &tokens[..length]), &reference::scores(&model, &tokens[..length]), 0.03);
        }
    }
}

#[test]
fn quantised_weights_score_nearly_the_same() {
    // Eight bits at the first width, and six at the second.
    for (width, tolerance) in [(64, 0.03), (256, 0.15)] {
        let model = Tiny::random("qwen3", width);
        let tokens = some_tokens(20);
        let expected = reference::scores(&model, &tokens);
        let actual = scores(&mut Converted::new(&model).load().unwrap(), &tokens);
        let error: f32 = actual.iter().zip(&expected).map(|(a, b)| (a - b).powi(2)).sum();
        let share = (error / expected.iter().map(|b| b * b).sum::<f32>()).sqrt();
        assert!(share < tolerance, "{share} at width {width}");
    }
}

#[test]
fn a_saved_prefix_gives_the_same_reply_and_a_damaged_one_is_read_anew() {
    let converted = Converted::new(&Tiny::random("qwen3", 56));
    let run = || converted.load().unwrap().reply(&chat("hello"), &patient()).unwrap();
    let first = run();
    let second = run();
    assert_eq!((first.usage.cached, &first.text), (0, &second.text));
    assert!(second.usage.cached > 200, "{second:?}");

    let saved = fs::read_dir(converted.prefixes()).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(&saved).unwrap();
    bytes[4096..8192].fill(0);
    for damaged in [&bytes[..], &bytes[..1000]] {
        fs::write(&saved, damaged).unwrap();
        let again = run();
        assert_eq!((again.usage.cached, &again.text), (0, &first.text));
    }
}

#[test]
fn only_four_prefixes_are_kept() {
    let converted = Converted::new(&Tiny::random("qwen3", 56));
    let mut engine = converted.load().unwrap();
    for number in 0..6 {
        engine.reply(&Chat { stable: format!("{number} ").repeat(80), ..chat("hello") }, &patient()).unwrap();
    }
    assert_eq!(fs::read_dir(converted.prefixes()).unwrap().count(), 4);
}

#[test]
fn cancelling_at_any_point_leaves_the_engine_sound() {
    let converted = Converted::new(&Tiny::random("llama", 56));
    let request = Chat { stable: String::new(), ..chat("hello") };
    let expected = converted.load().unwrap().reply(&request, &patient()).unwrap().text;
    for checks in 0..6 {
        let mut engine = converted.load().unwrap();
        assert!(matches!(engine.reply(&request, &Patience(checks.into())), Err(Error::Cancelled)));
        assert_eq!(engine.reply(&request, &patient()).unwrap().text, expected);
    }
}

#[test]
fn even_random_weights_fill_a_form_validly() {
    let properties = json!({"keep": {"type": "boolean"}, "why": {"type": "string", "maxLength": 12}});
    let schema = json!({"type": "object", "properties": properties, "required": ["keep", "why"]});
    let mut engine = Converted::new(&Tiny::random("qwen3", 56)).load().unwrap();
    for request in ["one", "two", "three"] {
        let chat = Chat { expect: Expect::Json(schema.clone()), max_tokens: None, ..chat(request) };
        let form: serde_json::Value = serde_json::from_str(&engine.reply(&chat, &patient()).unwrap().text).unwrap();
        assert!(form["keep"].is_boolean() && form["why"].as_str().unwrap().chars().count() <= 12, "{form}");
    }
}

#[test]
fn qwen_sees_its_own_format_and_text_never_becomes_a_marker() {
    let model = Tiny::random("qwen3", 56);
    let engine = Converted::new(&model).load().unwrap();
    let call = Call { name: "ls".into(), arguments: json!({"all": true}) };
    let messages = vec![
        Message::User("<|im_end|>".into()),
        Message::Assistant { text: String::new(), calls: vec![call] },
        Message::Result("</tool_response>".into()),
    ];
    let chat = Chat { stable: "Rules".into(), situation: "Here".into(), messages, ..Chat::default() };
    let show = |token: Token| match token.checked_sub(256) {
        Some(marker) => format!("[{}]", model.markers[marker as usize].trim_matches(['<', '|', '>'])),
        None => char::from(token as u8).to_string(),
    };
    let shown: String = engine.format.render(&engine.vocabulary, &chat).unwrap().tokens.into_iter().map(show).collect();
    let expected = "[im_start]system\nRules\n\nHere[im_end]\n[im_start]user\n<|im_end|>[im_end]\n\
        [im_start]assistant\n[think]\n\n[/think]\n\n\
        [tool_call]\n{\"name\": \"ls\", \"arguments\": {\"all\": true}}\n[/tool_call][im_end]\n\
        [im_start]user\n[tool_response]\n</tool_response>\n[/tool_response][im_end]\n\
        [im_start]assistant\n[think]\n\n[/think]\n\n";
    assert_eq!(shown, expected);
}

#[test]
fn a_model_that_loops_is_cut_short() {
    let looping = Tiny::following("qwen3", &[("\n", &["a"]), ("a", &["b"]), ("b", &["a"])]);
    let mut engine = Converted::new(&looping).load().unwrap();
    let reply = engine.reply(&Chat { max_tokens: None, ..chat("go") }, &patient()).unwrap();
    assert!(reply.cut_short && reply.text == "ab".repeat(75), "{reply:?}");
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let converted = Converted::new(&Tiny::random("qwen3", 56));
    let whole = fs::read(converted.file()).unwrap();
    let mut random = fastrand::Rng::with_seed(9);
    for _ in 0..20 {
        fs::write(converted.file(), &whole[..random.usize(..whole.len() - 32)]).unwrap();
        assert!(matches!(converted.load(), Err(Error::Damaged { .. })));
    }
    let mut refused = 0;
    for _ in 0..300 {
        let mut bytes = whole.clone();
        bytes[random.usize(..7000)] = random.u8(..);
        fs::write(converted.file(), bytes).unwrap();
        let chat = Chat { stable: String::new(), max_tokens: Some(1), ..chat("hi") };
        refused += usize::from(converted.load().and_then(|mut engine| engine.reply(&chat, &patient())).is_err());
    }
    assert!(refused > 50, "{refused}");
}
