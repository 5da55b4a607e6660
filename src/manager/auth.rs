//! Who may do what.
//!
//! Operators hold `auth.token`, as a header or as the cookie that signing in gives. Senders hold
//! `auth.ingest_token`, or sign with Grafana's HMAC. With no token the manager is on loopback, where
//! the danger is a web page in the operator's browser, so foreign hosts and origins are refused.

use std::net::IpAddr;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, Method, header},
    middleware::Next,
    response::Response,
};
use axum_extra::{
    extract::CookieJar,
    headers::{
        Authorization, HeaderMapExt,
        authorization::{Basic, Bearer},
    },
};
use subtle::ConstantTimeEq;

use super::error::ApiError;
use crate::{
    app::App,
    config::{Auth, Config, Secret},
    domain::{Time, hmac_sha256, without_port},
};

pub const SESSION_COOKIE: &str = "inquest_session";
pub const SESSION_SECONDS: u32 = 7 * 24 * 3600;
const GRAFANA_SIGNATURE: &str = "x-grafana-alerting-signature";

/// Compares digests, so that the time shows neither the content nor the length.
pub fn is_equal(given: &str, expected: &str) -> bool {
    let digest = |text: &str| hmac_sha256(b"compare", &[text.as_bytes()]);
    digest(given).as_bytes().ct_eq(digest(expected).as_bytes()).into()
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// As a bearer token, or as the password of basic credentials.
fn presents(headers: &HeaderMap, token: Option<&Secret>) -> bool {
    let bearer = headers.typed_get::<Authorization<Bearer>>().map(|header| header.token().to_owned());
    let given =
        bearer.or_else(|| headers.typed_get::<Authorization<Basic>>().map(|header| header.password().to_owned()));
    given.zip(token).is_some_and(|(given, token)| is_equal(&given, token.expose()))
}

/// A cookie that holds no token, and ends when it expires or the token changes.
pub fn session(app: &App, token: &Secret, expires: u32) -> String {
    let salt = app.store.installation.redaction_salt.as_bytes();
    format!("{expires}.{}", hmac_sha256(token.expose().as_bytes(), &[b"session", salt, &expires.to_be_bytes()]))
}

fn has_session(app: &App, token: &Secret, headers: &HeaderMap) -> bool {
    CookieJar::from_headers(headers).get(SESSION_COOKIE).is_some_and(|cookie| {
        let expires = cookie.value().split('.').next().and_then(|seconds| seconds.parse().ok()).unwrap_or(0);
        expires > Time::now().secs() && is_equal(cookie.value(), &session(app, token, expires))
    })
}

/// Refuses what a foreign page makes a browser send.
pub fn check_origin(config: &Config, method: &Method, headers: &HeaderMap) -> Result<(), ApiError> {
    let public = config.server.public_url.as_ref();
    let host = text(headers, "host").unwrap_or("localhost");
    if config.auth.token.is_none() {
        let name = without_port(host).trim_matches(['[', ']']).to_lowercase();
        let is_ours = name == "localhost" || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
        if !is_ours && public.and_then(|url| url.host_str()) != Some(&name) {
            return Err(ApiError::forbidden(
                "this Host is not loopback: set auth.token, or name it in server.public_url",
            ));
        }
    }
    let is_own = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, authority)| authority.eq_ignore_ascii_case(host))
            || public.is_some_and(|url| url.origin().ascii_serialization() == origin)
    };
    let is_foreign = match (text(headers, "sec-fetch-site"), headers.get(header::ORIGIN)) {
        (Some("same-origin"), _) => false,
        (_, Some(origin)) => !origin.to_str().is_ok_and(is_own),
        (site, None) => !method.is_safe() && site.is_some_and(|site| site != "none"),
    };
    if is_foreign { Err(ApiError::forbidden("requests from other sites are refused")) } else { Ok(()) }
}

pub fn check_operator(app: &App, method: &Method, headers: &HeaderMap) -> Result<(), ApiError> {
    let Auth { token, ingest_token, .. } = &app.config.auth;
    check_origin(&app.config, method, headers)?;
    let is_from_page = headers.contains_key(header::ORIGIN) || headers.contains_key("sec-fetch-site");
    match token {
        _ if presents(headers, token.as_ref()) => Ok(()),
        _ if presents(headers, ingest_token.as_ref()) => {
            Err(ApiError::forbidden("the ingest token only sends alerts and changes"))
        }
        None => Ok(()),
        Some(token) if !has_session(app, token, headers) => {
            Err(ApiError::unauthorized("send auth.token as `Authorization: Bearer …`"))
        }
        Some(_) if method.is_safe() || is_from_page => Ok(()),
        Some(_) => {
            Err(ApiError::forbidden("a cookie alone changes nothing: the request must come from an inquest page"))
        }
    }
}

pub async fn operators(State(app): State<App>, request: Request, next: Next) -> Result<Response, ApiError> {
    check_operator(&app, request.method(), request.headers())?;
    Ok(next.run(request).await)
}

/// Whether the body must be checked with [`check_signature`] once it has been read.
pub fn is_signed(auth: &Auth, headers: &HeaderMap) -> bool {
    auth.grafana_hmac_secret.is_some() && headers.contains_key(GRAFANA_SIGNATURE)
}

pub fn check_sender(config: &Config, method: &Method, headers: &HeaderMap) -> Result<(), ApiError> {
    let Auth { token, ingest_token, grafana_hmac_secret, .. } = &config.auth;
    if presents(headers, ingest_token.as_ref()) || presents(headers, token.as_ref()) {
        Ok(())
    } else if token.is_none() && ingest_token.is_none() && grafana_hmac_secret.is_none() {
        check_origin(config, method, headers)
    } else {
        Err(ApiError::unauthorized("send auth.ingest_token as a bearer token, or as the password of basic credentials"))
    }
}

pub fn check_signature(auth: &Auth, headers: &HeaderMap, body: &[u8]) -> Result<(), ApiError> {
    let stamp = match &auth.grafana_timestamp_header {
        None => String::new(),
        Some(name) => {
            let is_recent = |stamp: &&str| stamp.parse::<u32>().is_ok_and(|at| at.abs_diff(Time::now().secs()) <= 300);
            let stamp = text(headers, &name.to_lowercase()).filter(is_recent);
            format!(
                "{}:",
                stamp.ok_or_else(|| ApiError::unauthorized(format!("{name} is missing, or over five minutes off")))?
            )
        }
    };
    let expected = auth
        .grafana_hmac_secret
        .as_ref()
        .map(|secret| hmac_sha256(secret.expose().as_bytes(), &[stamp.as_bytes(), body]));
    match text(headers, GRAFANA_SIGNATURE).zip(expected) {
        Some((given, expected)) if is_equal(&given.to_lowercase(), &expected) => Ok(()),
        _ => Err(ApiError::unauthorized("the signature does not match the body")),
    }
}
