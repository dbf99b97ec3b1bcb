//! Logging a browser in.
//!
//! A link works once, and leaves the browser with a cookie and a page key. Browsers send a cookie to every port of
//! its host, so it is only good for reading. A change also needs the page key, which no other origin can get.

use anyhow::Result;
use axum::Json;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use habitus_config::{Config, clock, hex};
use habitus_store::Db;
use hmac::{Hmac, KeyInit, Mac};
use jiff::SignedDuration;
use rusqlite::params;
use serde_json::json;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::call::Call;
use super::failure::{Failure, Outcome};
use super::{Api, KEY_VARIABLE, dashboard, random_secret};
use crate::home::OpenHome;

pub const LINK_LIFE: SignedDuration = SignedDuration::from_mins(10);
const LOGIN_LIFE: SignedDuration = SignedDuration::from_hours(30 * 24);
const PAGE_KEY_HEADER: &str = "x-habitus-page-key";

/// Gives the token of a link that logs in once.
pub fn new_link(db: &Db) -> Result<String> {
    let token = random_secret();
    remember(db, &Sha256::digest(&token), LINK_LIFE)?;
    Ok(token)
}

/// Gives the number of logins and links that it ended.
pub fn end_all(db: &Db) -> Result<usize> {
    db.write_synced(|transaction| Ok(transaction.execute("DELETE FROM logins", [])?))
}

fn remember(db: &Db, digest: &[u8], life: SignedDuration) -> Result<()> {
    db.write(|transaction| {
        let now = clock::now_ms();
        transaction.execute("DELETE FROM logins WHERE expires <= ?", [now])?;
        transaction.execute("INSERT INTO logins VALUES (?, ?)", params![digest, now + life.as_secs() * 1000])?;
        Ok(())
    })
}

/// Whether it was still good.
fn revoke(db: &Db, digest: &[u8]) -> Result<bool> {
    let sql = "DELETE FROM logins WHERE digest = ? AND expires > ?";
    db.write_synced(|transaction| Ok(transaction.execute(sql, params![digest, clock::now_ms()])? == 1))
}

/// The secret in a browser's cookie.
pub(super) struct Cookie(String);

impl Cookie {
    /// With the port, so that two daemons on one machine keep their logins apart.
    fn name(api: &Api) -> String {
        format!("habitus_{}", api.address.port())
    }

    pub fn of(api: &Api, headers: &HeaderMap) -> Option<Self> {
        let name = Self::name(api);
        let lines = headers.get_all(header::COOKIE);
        let pairs = lines.iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let mut pairs = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
        pairs.find(|(found, _)| *found == name).map(|(_, secret)| Self(secret.to_owned()))
    }

    /// It follows from the API's key too, so changing that logs everyone out.
    fn derive(&self, config: &Config, purpose: &str) -> Vec<u8> {
        let key = config.env.get(KEY_VARIABLE).unwrap_or_default();
        let mac = Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length");
        mac.chain_update(format!("{purpose}\n{}", self.0)).finalize().into_bytes().to_vec()
    }

    fn digest(&self, config: &Config) -> Vec<u8> {
        self.derive(config, "login")
    }

    fn page_key(&self, config: &Config) -> String {
        hex(&self.derive(config, "page key"))
    }

    pub fn is_good(&self, home: &OpenHome) -> bool {
        let sql = "SELECT 1 FROM logins WHERE digest = ? AND expires > ?";
        let digest = self.digest(&home.config);
        let found = home.db.read(|it| Ok(it.prepare_cached(sql)?.exists(params![digest, clock::now_ms()])?));
        found.unwrap_or(false)
    }

    /// Refuses what another site, or another port of this one, could have made the browser send.
    pub fn check_sender(&self, config: &Config, method: &Method, headers: &HeaderMap) -> Outcome<()> {
        if headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
            return Err(Failure::new(StatusCode::FORBIDDEN, "only the dashboard's own pages may use its login"));
        }
        let given = headers.get(PAGE_KEY_HEADER).map_or(&[][..], HeaderValue::as_bytes);
        if !method.is_safe() && !bool::from(given.ct_eq(self.page_key(config).as_bytes())) {
            let message = "this browser may only read; to make changes, open a new link from `habitus web`";
            return Err(Failure::new(StatusCode::FORBIDDEN, message));
        }
        Ok(())
    }

    fn header(&self, call: &Call, life: SignedDuration) -> [(header::HeaderName, String); 1] {
        let secure = if call.header("x-forwarded-proto") == Some("https") { "; Secure" } else { "" };
        let name = Self::name(&call.api);
        let secret = &self.0;
        let seconds = life.as_secs();
        [(header::SET_COOKIE, format!("{name}={secret}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Strict{secure}"))]
    }
}

/// The page is the same for everyone: without a login, its script says how to get one.
pub(super) fn enter(call: &Call) -> Outcome<Response> {
    let home = &call.home;
    let Some(token) = call.text("token") else {
        let is_in = Cookie::of(&call.api, &call.headers).is_some_and(|cookie| cookie.is_good(home));
        return Ok(dashboard::page(if is_in { StatusCode::OK } else { StatusCode::UNAUTHORIZED }));
    };
    if !revoke(&home.db, &Sha256::digest(token))? {
        return Ok(dashboard::page(StatusCode::UNAUTHORIZED));
    }
    let cookie = Cookie(random_secret());
    remember(&home.db, &cookie.digest(&home.config), LOGIN_LIFE)?;
    let onwards = [(header::LOCATION, format!("/#key={}", cookie.page_key(&home.config)))];
    Ok((StatusCode::SEE_OTHER, cookie.header(call, LOGIN_LIFE), onwards).into_response())
}

pub(super) fn leave(call: &Call) -> Outcome<Response> {
    let cookie = Cookie::of(&call.api, &call.headers);
    let ended = cookie.map_or(Ok(false), |cookie| revoke(&call.home.db, &cookie.digest(&call.home.config)))?;
    let blank = Cookie(String::new()).header(call, SignedDuration::ZERO);
    Ok((blank, Json(json!({"ended": u8::from(ended)}))).into_response())
}
