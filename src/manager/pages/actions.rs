//! The forms: signing in and out, investigating again, and a verdict.

use std::net::SocketAddr;

use axum::{
    Form,
    extract::{ConnectInfo, State, rejection::FormRejection},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect},
};
use maud::{Markup, html};
use serde::Deserialize;

use super::{LIST, Page, View};
use crate::{
    domain::{Feedback, IncidentId, Retrigger},
    manager::{
        api,
        auth::{Doors, SESSION_COOKIE, SESSION_LENGTH},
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

pub async fn sign_in(
    view: View,
    State(doors): State<Doors>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    filled: Filled<SignIn>,
) -> Page {
    let SignIn { token: given, next } = filled?.0;
    let is_ours =
        next.starts_with(LIST) && next.chars().all(|c| c.is_ascii_graphic() && c != '\\') && !next.contains("..");
    let onward = Redirect::to(&view.link(if is_ours { &next } else { LIST }));
    if view.app.config.auth.token.is_none() {
        return Ok(onward.into_response());
    }
    Ok(match doors.sign_in(given.trim(), peer.ip()).await? {
        Some(session) => {
            (view.cookie(SESSION_COOKIE, session, SESSION_LENGTH.as_secs() as u32), onward).into_response()
        }
        None => (StatusCode::UNAUTHORIZED, form(&view, &next, true)).into_response(),
    })
}

pub async fn sign_out(view: View, State(doors): State<Doors>, headers: HeaderMap) -> Page {
    doors.sign_out(&headers).await?;
    Ok((view.cookie(SESSION_COOKIE, String::new(), 0), Redirect::to(&view.link("/signin"))).into_response())
}
