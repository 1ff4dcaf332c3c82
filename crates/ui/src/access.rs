//! Who is answered: whoever has the token, and asks under a name that is ours.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use subtle::ConstantTimeEq;

use crate::api::Refusal;
use crate::page;

/// The page's own policy has the rest.
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

pub struct Access {
    pub token: String,
    /// The names and addresses that it answers to, besides loopback's.
    pub hosts: Vec<String>,
}

#[derive(Deserialize)]
struct InAddress {
    token: String,
}

impl Access {
    /// A web site can point a name of its own at loopback, and would then count as our origin.
    fn is_ours(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host().trim_matches(['[', ']']);
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        name.parse::<IpAddr>().is_ok_and(|it| it.is_loopback())
            || names.any(|it| it.eq_ignore_ascii_case(name))
    }

    fn has_token(&self, request: &Request) -> bool {
        let is_token = |given: &str| bool::from(given.as_bytes().ct_eq(self.token.as_bytes()));
        header(request, header::AUTHORIZATION).strip_prefix("Bearer ").is_some_and(is_token)
            || Query::<InAddress>::try_from_uri(request.uri()).is_ok_and(|it| is_token(&it.token))
    }
}

fn header(request: &Request, name: HeaderName) -> &str {
    request.headers().get(name).and_then(|it| it.to_str().ok()).unwrap_or_default()
}

/// There is no cookie, since a browser would send that to every port of the machine.
pub(crate) async fn check(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Response {
    let is_ours = access.is_ours(header(&request, header::HOST));
    let response = match (is_ours, access.has_token(&request)) {
        (false, _) => Refusal(
            StatusCode::FORBIDDEN,
            "this host name is not allowed: give it to --allow-host".into(),
        )
        .into_response(),
        (true, true) => next.run(request).await,
        // The page holds no data. It has the token from before a reload, or asks for it.
        (true, false) if request.uri().path() == "/" => {
            (StatusCode::UNAUTHORIZED, page::live()).into_response()
        }
        (true, false) => Refusal(
            StatusCode::UNAUTHORIZED,
            "give the token as `Authorization: Bearer TOKEN`".into(),
        )
        .into_response(),
    };
    (HEADERS, response).into_response()
}
