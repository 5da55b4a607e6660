//! Who may do what.
//!
//! Operators hold `auth.token`, as a header or as the cookie that signing in gives. Senders hold
//! `auth.ingest_token`, or sign with Grafana's HMAC. With no token the manager is on loopback, where
//! the danger is a web page in the operator's browser, so foreign hosts and origins are refused.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use axum::{
    extract::{ConnectInfo, FromRef, Request, State},
    http::{HeaderMap, Method, header, request::Parts},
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

use super::{
    error::ApiError,
    guesses::{Guesses, TooMany},
};
use crate::{
    app::App,
    config::{Auth, Config, Secret},
    domain::{Time, hmac_sha256, without_port},
};

pub const SESSION_COOKIE: &str = "inquest_session";
pub const SESSION_LENGTH: Duration = Duration::from_secs(7 * 24 * 3600);
const TOO_MANY: &str = "too many wrong tokens came from this address; try again";
const GRAFANA_SIGNATURE: &str = "x-grafana-alerting-signature";

/// Compares digests, so that the time shows neither the content nor the length.
fn is_equal(given: &str, expected: &str) -> bool {
    let digest = |text: &str| hmac_sha256(b"compare", &[text.as_bytes()]);
    digest(given).as_bytes().ct_eq(digest(expected).as_bytes()).into()
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// The bearer token, or the password of basic credentials.
fn presented(headers: &HeaderMap) -> Option<String> {
    let bearer = headers.typed_get::<Authorization<Bearer>>().map(|header| header.token().to_owned());
    bearer.or_else(|| headers.typed_get::<Authorization<Basic>>().map(|header| header.password().to_owned()))
}

/// How the database knows a cookie. It holds neither the cookie nor the token, and a new token ends every session.
fn session_id(token: &Secret, cookie: &str) -> String {
    hmac_sha256(token.expose().as_bytes(), &[b"session", cookie.as_bytes()])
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

/// Whose token was presented.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Holder {
    Operator,
    Sender,
    Stranger,
}

/// The checks of one manager.
#[derive(Clone, FromRef)]
pub struct Doors {
    pub app: App,
    guesses: Guesses,
}

impl Doors {
    pub fn new(app: App) -> Self {
        Self { app, guesses: Guesses::default() }
    }

    async fn holder_of(&self, given: &str, from: IpAddr) -> Result<Holder, TooMany> {
        let Auth { token, ingest_token, .. } = &self.app.config.auth;
        let is = |known: &Option<Secret>| known.as_ref().is_some_and(|known| is_equal(given, known.expose()));
        // Alerts never wait, even behind the same proxy as a guesser.
        if is(ingest_token) && !is(token) {
            return Ok(Holder::Sender);
        }
        if token.is_some() || ingest_token.is_some() {
            self.guesses.wait_turn(from, given, is(token)).await?;
        }
        Ok(if is(token) { Holder::Operator } else { Holder::Stranger })
    }

    async fn holder(&self, request: &Parts) -> Result<Holder, TooMany> {
        let peer = request.extensions.get::<ConnectInfo<SocketAddr>>();
        match presented(&request.headers) {
            Some(given) => self.holder_of(&given, peer.map_or(Ipv4Addr::LOCALHOST.into(), |peer| peer.ip())).await,
            None => Ok(Holder::Stranger),
        }
    }

    fn session_in(&self, headers: &HeaderMap) -> Option<String> {
        let cookies = CookieJar::from_headers(headers);
        Some(session_id(self.app.config.auth.token.as_ref()?, cookies.get(SESSION_COOKIE)?.value()))
    }

    /// The cookie of a new session, if this is the operators' token.
    pub async fn sign_in(&self, given: &str, from: IpAddr) -> Result<Option<String>, ApiError> {
        let holder = self.holder_of(given, from).await.map_err(|TooMany| ApiError::too_many_attempts(TOO_MANY))?;
        let (Holder::Operator, Some(token)) = (holder, &self.app.config.auth.token) else { return Ok(None) };
        let cookie = hex::encode(rand::random::<[u8; 32]>());
        self.app.store.begin_session(session_id(token, &cookie), SESSION_LENGTH).await?;
        Ok(Some(cookie))
    }

    pub async fn sign_out(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let Some(session) = self.session_in(headers) else { return Ok(()) };
        Ok(self.app.store.end_session(session).await?)
    }

    pub async fn check_operator(&self, request: &Parts) -> Result<(), ApiError> {
        check_origin(&self.app.config, &request.method, &request.headers)?;
        match self.holder(request).await.map_err(|TooMany| ApiError::too_many_attempts(TOO_MANY))? {
            Holder::Operator => Ok(()),
            Holder::Sender => Err(ApiError::forbidden("the ingest token only sends alerts and changes")),
            Holder::Stranger if self.app.config.auth.token.is_none() => Ok(()),
            Holder::Stranger => self.check_session(request).await,
        }
    }

    async fn check_session(&self, Parts { method, headers, .. }: &Parts) -> Result<(), ApiError> {
        let is_signed_in = match self.session_in(headers) {
            Some(session) => self.app.store.has_session(session).await?,
            None => false,
        };
        let is_from_page = headers.contains_key(header::ORIGIN) || headers.contains_key("sec-fetch-site");
        if !is_signed_in {
            Err(ApiError::unauthorized("send auth.token as `Authorization: Bearer …`"))
        } else if method.is_safe() || is_from_page {
            Ok(())
        } else {
            Err(ApiError::forbidden("a cookie alone changes nothing: the request must come from an inquest page"))
        }
    }

    pub async fn check_sender(&self, request: &Parts) -> Result<(), ApiError> {
        let Auth { token, ingest_token, grafana_hmac_secret, .. } = &self.app.config.auth;
        // Alertmanager tries again after a 503, and not after a 429.
        if self.holder(request).await.map_err(|TooMany| ApiError::unavailable(TOO_MANY))? != Holder::Stranger {
            Ok(())
        } else if token.is_none() && ingest_token.is_none() && grafana_hmac_secret.is_none() {
            check_origin(&self.app.config, &request.method, &request.headers)
        } else {
            Err(ApiError::unauthorized(
                "send auth.ingest_token as a bearer token, or as the password of basic credentials",
            ))
        }
    }
}

pub async fn operators(State(doors): State<Doors>, request: Request, next: Next) -> Result<Response, ApiError> {
    let (head, body) = request.into_parts();
    doors.check_operator(&head).await?;
    Ok(next.run(Request::from_parts(head, body)).await)
}

/// Whether the body must be checked with [`check_signature`] once it has been read.
pub fn is_signed(auth: &Auth, headers: &HeaderMap) -> bool {
    auth.grafana_hmac_secret.is_some() && headers.contains_key(GRAFANA_SIGNATURE)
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
