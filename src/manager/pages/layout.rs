//! What all pages share: the language, links, the frame and small parts.

use std::{convert::Infallible, fmt::Display, sync::LazyLock};

use axum::{
    extract::FromRequestParts,
    http::{Uri, request::Parts},
};
use axum_extra::extract::{
    CookieJar,
    cookie::{Cookie, SameSite},
};
use maud::{DOCTYPE, Markup, html};

use super::{ASSETS, LIST};
use crate::{
    app::App,
    domain::{IncidentId, Locale, ReportStatus, Severity, Time, fingerprint},
    manager::{api::accepted_languages, auth::Doors, error::ApiError},
};

const LANGUAGE_COOKIE: &str = "inquest_lang";

/// One request's view of the pages.
#[derive(Clone)]
pub struct View {
    pub app: App,
    pub locale: Locale,
    uri: Uri,
}

fn query(uri: &Uri) -> url::form_urlencoded::Parse<'_> {
    url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
}

fn switched_to(uri: &Uri) -> Option<Locale> {
    query(uri).find(|(name, _)| name == "lang")?.1.parse().ok().filter(Locale::is_translated)
}

impl FromRequestParts<Doors> for View {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, Doors { app, .. }: &Doors) -> Result<Self, Infallible> {
        let remembered =
            CookieJar::from_headers(&parts.headers).get(LANGUAGE_COOKIE).and_then(|cookie| cookie.value().parse().ok());
        let mut wanted =
            switched_to(&parts.uri).into_iter().chain(remembered).chain(accepted_languages(&parts.headers));
        let locale = wanted.find(Locale::is_translated).unwrap_or_else(|| app.config.investigator.locale.clone());
        Ok(Self { app: app.clone(), locale, uri: parts.uri.clone() })
    }
}

impl View {
    /// A sentence of the pages.
    pub fn t(&self, key: &str) -> String {
        self.locale.text(&format!("page.{key}"))
    }

    pub fn fill(&self, key: &str, name: &str, value: impl Display) -> String {
        self.locale.fill(&format!("page.{key}"), &[(name, &value)])
    }

    /// A path under the prefix of `server.public_url`.
    pub fn link(&self, path: &str) -> String {
        format!(
            "{}{path}",
            self.app.config.server.public_url.as_ref().map_or("", |url| url.path().trim_end_matches('/'))
        )
    }

    pub fn incident_link(&self, id: IncidentId) -> String {
        self.link(&format!("{LIST}/{id}"))
    }

    /// This page, with some of its query replaced.
    pub fn path_with(&self, changes: &[(&str, &str)]) -> String {
        let kept = query(&self.uri).filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).extend_pairs(changes).finish();
        format!("{}{}{query}", self.uri.path(), if query.is_empty() { "" } else { "?" })
    }

    pub fn cookie(&self, name: &'static str, value: String, seconds: u32) -> CookieJar {
        let is_https = self.app.config.server.public_url.as_ref().is_some_and(|url| url.scheme() == "https");
        let cookie =
            Cookie::build((name, value)).path(self.link("/")).http_only(true).secure(is_https).same_site(SameSite::Lax);
        CookieJar::new()
            .add(cookie.max_age(std::time::Duration::from_secs(seconds.into()).try_into().unwrap_or_default()))
    }

    pub fn remember_language(&self) -> Option<CookieJar> {
        switched_to(&self.uri).map(|locale| self.cookie(LANGUAGE_COOKIE, locale.to_string(), 365 * 24 * 3600))
    }

    fn asset(&self, name: &str) -> String {
        static VERSION: LazyLock<String> =
            LazyLock::new(|| fingerprint(ASSETS.map(|(name, _, content)| (name, content))));
        self.link(&format!("/assets/{name}?v={}", *VERSION))
    }

    /// With `poll`, the script refreshes each `data-live` part every so many milliseconds.
    pub fn frame(&self, title: &str, poll: Option<u32>, content: Markup) -> Markup {
        html! {
            (DOCTYPE)
            html lang=(self.locale.catalogue()) {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta name="color-scheme" content="light dark";
                    title { (title) " · inquest" }
                    link rel="icon" href=(self.asset("icon.svg"));
                    link rel="stylesheet" href=(self.asset("page.css"));
                    script type="module" src=(self.asset("page.js")) {}
                }
                body data-copied=(self.t("copied")) {
                    header.top {
                        a.skip href="#content" { (self.t("skip")) }
                        a.brand href=(self.link(LIST)) { img src=(self.asset("icon.svg")) alt="" width="20" height="20"; "inquest" }
                        span #offline .badge.failed role="status" hidden { (self.t("offline")) }
                        nav aria-label=(self.t("language")) {
                            @for (tag, name, _) in Locale::TRANSLATED {
                                a href=(self.link(&self.path_with(&[("lang", tag)]))) lang=(tag) title=(name)
                                  aria-current=[(tag == self.locale.catalogue()).then_some("true")] { (if tag == "zh" || tag == "ko" { name } else { tag }) }
                            }
                        }
                        @if self.app.config.auth.token.is_some() && self.uri.path() != "/signin" {
                            form method="post" action=(self.link("/signout")) { button.quiet { (self.t("sign_out")) } }
                        }
                    }
                    main #content data-poll=[poll] { (content) }
                }
            }
        }
    }

    pub fn state(&self, status: ReportStatus) -> Markup {
        html! { span.badge.(status.name()) { (self.t(status.name())) } }
    }

    pub fn severity(&self, severity: Severity) -> Markup {
        html! { span.severity.(severity.name()) { (self.locale.text(&format!("severity.{severity}"))) } }
    }

    pub fn verified(&self, is_verified: bool) -> Markup {
        let key = if is_verified { "verified" } else { "unverified" };
        html! { span.badge.(key) title=(self.t(&format!("{key}_means"))) { (self.t(key)) } }
    }

    pub fn copy_button(&self, text: &str) -> Markup {
        html! { button.quiet.scripted type="button" data-copy=(text) { (self.t("copy")) } }
    }
}

/// In UTC until the script makes it local. `style` is `clock`, `full` or `age`.
pub fn time(at: Time, style: &str) -> Markup {
    html! { time datetime=(at) data-time=(at.0) data-style=(style) { (at.format(if style == "clock" { "%H:%M:%S UTC" } else { "%F %H:%M UTC" })) } }
}

/// A share from 0 to 1.
pub fn bar(share: f64) -> Markup {
    html! { svg.bar aria-hidden="true" { rect.track width="100%" height="100%" rx="3" {} rect.fill width={ (format!("{:.0}%", share * 100.0)) } height="100%" rx="3" {} } }
}

pub fn error(view: &View, error: &ApiError) -> Markup {
    let content = html! {
        section.card.narrow {
            h1 { (error.status.as_u16()) }
            p lang="en" { (error.message) }
            a href=(view.link(LIST)) { (view.t("all_incidents")) }
        }
    };
    view.frame(error.status.as_str(), None, content)
}
