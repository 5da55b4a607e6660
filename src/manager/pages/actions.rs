//! The forms: signing in and out, investigating again, and a verdict.

use axum::{
    Form,
    extract::rejection::FormRejection,
    http::StatusCode,
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{LIST, Page, View};
use crate::{
    domain::{Feedback, IncidentId, Retrigger, Time},
    manager::{
        api,
        auth::{self, SESSION_COOKIE, SESSION_SECONDS},
        error::{Path, Query},
    },
};

type Filled<T> = Result<Form<T>, FormRejection>;

pub async fn retrigger(view: View, Path(id): Path<IncidentId>, form: Filled<Retrigger>) -> Page {
    let Retrigger { locale, hint } = form?.0;
    api::request_run(&view.app, id, Retrigger { locale: locale.or(Some(view.locale.clone())), hint }).await?;
    Ok(Redirect::to(&view.incident_link(id)).into_response())
}

pub async fn feedback(view: View, Path(id): Path<IncidentId>, form: Filled<Feedback>) -> Page {
    api::save_feedback(&view.app, id, form?.0).await?;
    Ok(Redirect::to(&format!("{}#verdict", view.incident_link(id))).into_response())
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SignIn {
    token: String,
    next: String,
}

fn form(view: &View, next: &str, has_failed: bool) -> Markup {
    let content = html! {
        form.card.narrow.stack method="post" action=(view.link("/signin")) {
            h1 { (view.t("sign_in")) }
            @if has_failed { p.notice.failed role="alert" { (view.t("wrong_token")) } }
            label for="token" { (view.t("token")) }
            input #token type="password" name="token" autocomplete="current-password" required autofocus;
            input type="hidden" name="next" value=(next);
            button.primary { (view.t("sign_in")) }
        }
    };
    view.frame(&view.t("sign_in"), None, content)
}

pub async fn sign_in_form(view: View, Query(SignIn { next, .. }): Query<SignIn>) -> Markup {
    form(&view, &next, false)
}

pub async fn sign_in(view: View, filled: Filled<SignIn>) -> Page {
    let SignIn { token: given, next } = filled?.0;
    let is_ours =
        next.starts_with(LIST) && next.chars().all(|c| c.is_ascii_graphic() && c != '\\') && !next.contains("..");
    let onward = Redirect::to(&view.link(if is_ours { &next } else { LIST }));
    Ok(match &view.app.config.auth.token {
        None => onward.into_response(),
        Some(token) if auth::is_equal(given.trim(), token.expose()) => {
            let session = auth::session(&view.app, token, Time::now().secs() + SESSION_SECONDS);
            (view.cookie(SESSION_COOKIE, session, SESSION_SECONDS), onward).into_response()
        }
        Some(_) => (StatusCode::UNAUTHORIZED, form(&view, &next, true)).into_response(),
    })
}

pub async fn sign_out(view: View) -> impl IntoResponse {
    (view.cookie(SESSION_COOKIE, String::new(), 0), Redirect::to(&view.link("/signin")))
}
