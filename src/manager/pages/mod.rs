//! The pages, rendered on the server. The script only adds live updates, local times and copying.

mod actions;
mod chart;
mod graph;
mod incident;
mod layout;
mod list;
mod markdown;
mod sections;
mod trail;

use axum::{
    Router,
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use layout::View;

use super::{
    auth::{self, Doors},
    error::ApiError,
};

const LIST: &str = "/alerts/incidents";
/// Name, content type and content.
const ASSETS: [(&str, &str, &str); 3] = [
    ("page.css", "text/css; charset=utf-8", include_str!("page.css")),
    ("page.js", "text/javascript; charset=utf-8", include_str!("page.js")),
    ("icon.svg", "image/svg+xml", include_str!("icon.svg")),
];

type Page = Result<Response, ApiError>;

pub fn routes(doors: Doors) -> Router {
    let mut router = Router::new()
        .route("/", get(async |view: View| Redirect::to(&view.link(LIST))))
        .route(LIST, get(list::page))
        .route("/alerts/incidents/{id}", get(incident::page))
        .route("/alerts/incidents/{id}/report.md", get(incident::post_mortem))
        .route("/alerts/incidents/{id}/retrigger", post(actions::retrigger))
        .route("/alerts/incidents/{id}/feedback", post(actions::feedback))
        .route("/signin", get(actions::sign_in_form).post(actions::sign_in))
        .route("/signout", post(actions::sign_out))
        .route_layer(middleware::from_fn_with_state(doors.clone(), guard));
    for (name, kind, content) in ASSETS {
        let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")];
        router = router.route(&format!("/assets/{name}"), get((headers, content)));
    }
    router.with_state(doors)
}

/// Sends strangers to the sign-in, and shows errors as pages.
async fn guard(State(doors): State<Doors>, view: View, request: Request, next: Next) -> Response {
    let (head, body) = request.into_parts();
    let allowed = match head.uri.path() {
        "/signin" => auth::check_origin(&doors.app.config, &head.method, &head.headers),
        _ => doors.check_operator(&head).await,
    };
    let is_read = head.method.is_safe();
    let response = match allowed {
        Err(error) if error.status == StatusCode::UNAUTHORIZED && is_read => {
            let next: String = url::form_urlencoded::byte_serialize(view.path_with(&[]).as_bytes()).collect();
            return Redirect::to(&view.link(&format!("/signin?next={next}"))).into_response();
        }
        Err(error) => error.into_response(),
        Ok(()) => next.run(Request::from_parts(head, body)).await,
    };
    match response.extensions().get::<ApiError>() {
        Some(error) => (error.status, layout::error(&view, error)).into_response(),
        None => (view.remember_language(), response).into_response(),
    }
}

pub async fn with_security_headers(mut response: Response) -> Response {
    const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                          form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
