//! Signed requests that run a job. Each job has its own secret, so a sender can do nothing else.

use axum::http::StatusCode;
use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::call::Call;
use super::failure::{Failure, Outcome};
use super::{KEY_VARIABLE, jobs};
use crate::jobs::runs::Request;

const LONGEST_DELIVERY_ID: usize = 200;
const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// HMAC-SHA256, in hex.
fn sign(secret: &str, parts: &[&[u8]]) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    habitus_config::hex(&mac.finalize().into_bytes())
}

/// It follows from the name alone, so that a stranger cannot learn which jobs there are.
fn secret(call: &Call) -> Option<String> {
    let name = call.subject().trim().to_ascii_lowercase();
    Some(sign(&call.home.config.env.get(KEY_VARIABLE)?, &[b"webhook:", name.as_bytes()]))
}

pub fn describe(call: &Call) -> Outcome {
    let path = format!("/hooks/{}", utf8_percent_encode(&jobs::find(call)?.name, ESCAPED_IN_PATHS));
    Ok(json!({"path": path, "secret": secret(call)}))
}

pub fn receive(call: &Call) -> Outcome {
    let delivery = verify(call).ok_or_else(|| {
        let how = "send X-Habitus-Delivery and X-Habitus-Signature, or GitHub's X-Hub-Signature-256";
        Failure::new(StatusCode::UNAUTHORIZED, format!("the signature is missing or wrong; {how}"))
    })?;
    if delivery.len() > LONGEST_DELIVERY_ID {
        return Err(Failure::bad(format!("a delivery's id holds at most {LONGEST_DELIVERY_ID} bytes")));
    }
    let job = jobs::find(call)?;
    // GitHub sends this when the webhook is set up.
    if call.header("x-github-event") == Some("ping") {
        return Ok(json!({"run": null}));
    }
    let payload = String::from_utf8_lossy(&call.body);
    Ok(json!({"run": jobs::request(call, &job, Request::Webhook { payload: &payload, event: Some(delivery) })?}))
}

/// The delivery's id, if the signature is right.
fn verify(call: &Call) -> Option<&str> {
    let secret = secret(call)?;
    let (given, right, delivery) = match call.header("x-habitus-signature") {
        Some(given) => {
            let delivery = call.header("x-habitus-delivery")?;
            // No header holds a line break, so no part of the body can pass for part of the id.
            (given, sign(&secret, &[delivery.as_bytes(), b"\n", &call.body[..]]), delivery)
        }
        None => {
            let given = call.header("x-hub-signature-256")?;
            (given, sign(&secret, &[&call.body[..]]), call.header("x-github-delivery").unwrap_or(given))
        }
    };
    let given = given.strip_prefix("sha256=")?.to_ascii_lowercase();
    bool::from(given.as_bytes().ct_eq(right.as_bytes())).then_some(delivery)
}
