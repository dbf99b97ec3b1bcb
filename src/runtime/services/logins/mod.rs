//! Logins to the dashboard, and the links that give one. Only digests of their secrets are stored.

mod store;

use anyhow::Result;
use habitus_store::Db;
use jiff::SignedDuration;
use sha2::{Digest, Sha256};

pub use self::store::is_valid;

pub const LINK_LIFETIME: SignedDuration = SignedDuration::from_mins(10);
pub const LOGIN_LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

pub fn random_secret() -> String {
    format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple())
}

/// Gives the token of a link that logs in once.
pub fn new_link(db: &Db) -> Result<String> {
    let token = random_secret();
    db.write(|transaction| store::insert(transaction, &Sha256::digest(&token), LINK_LIFETIME))?;
    Ok(token)
}

/// Only reads, so a stranger's guesses never queue for the write lock.
pub fn is_valid_link(db: &Db, token: &str) -> Result<bool> {
    is_valid(db, &Sha256::digest(token))
}

/// Uses up a link, and makes a login with this digest. False if the link was not valid.
pub fn redeem_link(db: &Db, token: &str, login_digest: &[u8]) -> Result<bool> {
    db.write_synced(|transaction| {
        if !store::delete_valid(transaction, &Sha256::digest(token))? {
            return Ok(false);
        }
        store::insert(transaction, login_digest, LOGIN_LIFETIME)?;
        Ok(true)
    })
}

/// False if the login was not valid.
pub fn end(db: &Db, login_digest: &[u8]) -> Result<bool> {
    db.write_synced(|transaction| store::delete_valid(transaction, login_digest))
}

/// Gives the number of logins and links that it ended.
pub fn end_all(db: &Db) -> Result<usize> {
    db.write_synced(store::delete_all)
}
