use axum::{
    Json,
    extract::rejection::{BytesRejection, FormRejection, PathRejection, QueryRejection},
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{domain::text, store};

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct ApiError {
    #[serde(skip)]
    pub status: StatusCode,
    pub code: &'static str,
    pub message: String,
}

macro_rules! constructors {
    ($($name:ident: $status:ident),*) => {$(
        pub fn $name(message: impl AsRef<str>) -> Self {
            Self { status: StatusCode::$status, code: stringify!($name), message: text::line(message.as_ref(), 500) }
        }
    )*};
}

impl ApiError {
    constructors!(
        bad_request: BAD_REQUEST, below_floor: BAD_REQUEST, unauthorized: UNAUTHORIZED, forbidden: FORBIDDEN,
        not_found: NOT_FOUND, no_report: CONFLICT, too_large: PAYLOAD_TOO_LARGE, unavailable: SERVICE_UNAVAILABLE,
        unsupported_encoding: UNSUPPORTED_MEDIA_TYPE, too_many_attempts: TOO_MANY_REQUESTS
    );

    pub fn method_not_allowed() -> Self {
        Self {
            status: StatusCode::METHOD_NOT_ALLOWED,
            code: "method_not_allowed",
            message: "this path takes another method".into(),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let extra = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                Some((header::RETRY_AFTER, HeaderValue::from_static("2")))
            }
            _ => None,
        };
        (self.status, extra.map(|header| [header]), axum::Extension(self.clone()), Json(self)).into_response()
    }
}

impl From<store::Error> for ApiError {
    fn from(error: store::Error) -> Self {
        tracing::error!("the database failed: {error}");
        Self::unavailable("the database is not available; try again")
    }
}

macro_rules! from_rejections {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for ApiError {
            fn from(rejection: $rejection) -> Self {
                match rejection.status() {
                    StatusCode::PAYLOAD_TOO_LARGE => Self::too_large("the body is larger than this path's limit"),
                    _ => Self::bad_request(rejection.body_text()),
                }
            }
        }
    )*};
}

from_rejections!(BytesRejection, FormRejection, PathRejection, QueryRejection);

/// axum's extractors, answering in our error format.
#[derive(axum::extract::FromRequestParts)]
#[from_request(via(axum::extract::Path), rejection(ApiError))]
pub struct Path<T>(pub T);

/// A query string in which a blank field, as a form sends it, counts as absent.
pub struct Query<T>(pub T);

impl<T: serde::de::DeserializeOwned, S: Sync> axum::extract::FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut axum::http::request::Parts, _: &S) -> Result<Self, ApiError> {
        let filled: Vec<_> =
            parts.uri.query().unwrap_or_default().split('&').filter(|pair| !pair.ends_with('=')).collect();
        let uri = format!("/?{}", filled.join("&"))
            .parse()
            .map_err(|_| ApiError::bad_request("the query string is malformed"))?;
        Ok(Self(axum::extract::Query::try_from_uri(&uri)?.0))
    }
}

pub type Body = Result<axum::body::Bytes, BytesRejection>;
