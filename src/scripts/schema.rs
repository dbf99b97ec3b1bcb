//! Answers that should be JSON.

use anyhow::{Context, Result, anyhow};
use habitus_config::clip;
use jsonschema::{ValidationError, Validator};
use serde_json::Value;

const LONGEST_REASON: usize = 300;

/// The JSON in a model's answer, with or without a fence or words around it.
pub fn json_in(answer: &str) -> Option<Value> {
    if let Ok(value) = answer.parse() {
        return Some(value);
    }
    let start = answer.find(['{', '['])?;
    serde_json::Deserializer::from_str(&answer[start..]).into_iter().next()?.ok()
}

/// The schema of `ask --schema`. Answers are checked against it, since not every provider holds a model to one.
pub struct AnswerSchema(Validator);

impl AnswerSchema {
    /// A `$ref` to a URL or a file is an error: `jsonschema` is built without the features that would fetch it.
    pub fn new(schema: &Value) -> Result<Self> {
        let validator = jsonschema::validator_for(schema);
        validator.map(Self).map_err(|error| anyhow!("the schema cannot be used: {}", reason(&error)))
    }

    /// The JSON in the answer, if it fits.
    pub fn read(&self, answer: &str) -> Result<Value> {
        let value = json_in(answer).context("the model's answer does not fit the schema: it is not JSON")?;
        let verdict = self.0.validate(&value);
        verdict.map_err(|error| anyhow!("the model's answer does not fit the schema: {}", reason(&error)))?;
        Ok(value)
    }
}

fn reason(error: &ValidationError) -> String {
    let what = clip::line(&error.to_string(), LONGEST_REASON);
    match error.instance_path().as_str() {
        "" => what,
        path => format!("at {path}, {what}"),
    }
}

#[cfg(test)]
mod tests {
    use std::io::ErrorKind;
    use std::net::TcpListener;

    use serde_json::json;

    use super::*;

    #[test]
    fn an_answer_that_does_not_fit_says_where() {
        let schema = json!({"properties": {"n": {"$ref": "#/$defs/count"}}, "$defs": {"count": {"type": "integer"}}});
        let schema = AnswerSchema::new(&schema).unwrap();
        assert_eq!(schema.read("Here:\n```json\n{\"n\": 3.0}\n```").unwrap(), json!({"n": 3.0}));
        assert!(schema.read(r#"{"n": "three"}"#).unwrap_err().to_string().contains("at /n, \"three\" is not"));
        assert!(schema.read("Three.").unwrap_err().to_string().contains("not JSON"));
    }

    #[test]
    fn a_reference_to_a_url_or_a_file_is_refused_and_not_fetched() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        server.set_nonblocking(true).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        for address in
            [format!("http://{}/s", server.local_addr().unwrap()), format!("file://{}", file.path().display())]
        {
            assert!(AnswerSchema::new(&json!({"$ref": address})).is_err(), "{address}");
        }
        assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}
