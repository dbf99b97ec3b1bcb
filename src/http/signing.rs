//! Signatures, for logins and webhooks.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

/// The HMAC-SHA256 of the parts, joined.
pub fn sign(secret: &str, parts: &[&[u8]]) -> Vec<u8> {
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    for part in parts {
        mac.update(part);
    }
    mac.finalize().into_bytes().to_vec()
}

/// Compares in constant time, so that the time of a refusal says nothing of the secret.
pub fn is_same_secret(given: impl AsRef<[u8]>, expected: &str) -> bool {
    given.as_ref().ct_eq(expected.as_bytes()).into()
}
