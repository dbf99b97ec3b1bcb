use serde_json::{Value, json};

use super::*;

fn accepts(schema: &Value, text: &str) -> bool {
    let mut grammar = Grammar::new(&pattern(schema).unwrap()).unwrap();
    grammar.allows(text.as_bytes()) && {
        grammar.advance(text.as_bytes());
        grammar.may_end()
    }
}

fn order() -> Value {
    json!({
        "type": "object",
        "properties": {
            "note": {"type": "string", "maxLength": 5},
            "size": {"enum": ["S", "L"]},
            "count": {"type": "integer", "minimum": 0},
            "tags": {"type": "array", "items": {"$ref": "#/$defs/tag"}, "minItems": 1, "maxItems": 2},
        },
        "required": ["size"],
        "$defs": {"tag": {"type": ["boolean", "null"]}},
    })
}

#[test]
fn accepts_only_what_fits_the_schema() {
    for text in [r#"{"size": "S"}"#, r#"{"note": "é\n\"", "size": "L", "tags": [true, null]}"#] {
        assert!(accepts(&order(), text), "{text}");
    }
    for text in [
        "{}",
        r#"{"note": "x"}"#,
        r#"{"size": "M"}"#,
        r#"{"size": "S"}}"#,
        r#"{"size": "S", "count": -1}"#,
        r#"{"size": "S", "tags": []}"#,
        r#"{"size": "S", "tags": [true, true, true]}"#,
        r#"{"size": "S", "colour": 1}"#,
        r#"{"note": "sixsix", "size": "S"}"#,
    ] {
        assert!(!accepts(&order(), text), "{text}");
    }
}

#[test]
fn any_subset_of_optional_properties_fits() {
    let schema = json!({"properties": {"a": {"const": 1}, "b": {"const": 2}, "c": {}}});
    for text in ["{}", r#"{"b": 2}"#, r#"{"a": 1, "c": {"x": [1.5, "y"]}}"#] {
        assert!(accepts(&schema, text), "{text}");
    }
    assert!(!accepts(&schema, r#"{, "b": 2}"#));
}

#[test]
fn forced_text_runs_up_to_the_next_choice() {
    let schema = json!({"properties": {"keep": {"type": "boolean"}}, "required": ["keep"]});
    let mut grammar = Grammar::new(&pattern(&schema).unwrap()).unwrap();
    assert_eq!(grammar.forced(), (br#"{"keep": "#.to_vec(), false));
    grammar.advance(br#"{"keep": f"#);
    assert_eq!(grammar.forced(), (b"alse}".to_vec(), true));
}

#[test]
fn every_random_walk_ends_in_valid_json() {
    let pattern = pattern(&order()).unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..100 {
        let mut grammar = Grammar::new(&pattern).unwrap();
        let mut text = Vec::new();
        while !grammar.may_end() {
            let allowed: Vec<u8> = (0..=u8::MAX).filter(|&byte| grammar.allows(&[byte])).collect();
            let byte = random.choice(allowed).expect("no dead end");
            grammar.advance(&[byte]);
            text.push(byte);
        }
        let value: Value = serde_json::from_slice(&text).unwrap();
        assert!(value["size"] == "S" || value["size"] == "L");
        assert!(value["note"].as_str().is_none_or(|note| note.chars().count() <= 5));
    }
}

#[test]
fn a_schema_that_refers_to_itself_is_refused() {
    let error = pattern(&json!({"type": "array", "items": {"$ref": "#"}})).unwrap_err();
    assert!(error.to_string().contains("16 levels"), "{error}");
}

#[test]
fn a_pattern_speaks_of_characters_and_cannot_escape_its_string() {
    let schema = json!({"type": "string", "pattern": r#"^say "(.+)"$"#});
    assert!(accepts(&schema, r#""say \"a\\b \"c\"\"""#));
    for text in [r#""say \"a"b\"""#, r#""say \"a\nb\"""#, r#""shout \"a\"""#] {
        assert!(!accepts(&schema, text), "{text}");
    }
}
