//! The JSON under `/api/v1`. Every route is a GET that only reads.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use itertools::Itertools;
use memsweep_client::{Client, Error};
use memsweep_report::{Data, PagePart};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cache::{Cache, fetch};

const JSON: &str = "application/json";
const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 10_000;

type Reply = Result<Response, Refusal>;
type Shared = State<Arc<Api>>;

struct Api {
    client: Client,
    overviews: Cache,
    questions: Cache,
    scores: Cache,
}

pub(crate) fn routes(client: Client) -> Router {
    let (overviews, all) = (Cache::new(PagePart::Overview), Cache::new(PagePart::Questions));
    let routes = Router::new()
        .route("/sweeps", get(sweeps))
        .route("/sweeps/{name}", get(status))
        .route("/sweeps/{name}/overview", get(overview))
        .route("/sweeps/{name}/questions", get(questions))
        .route("/sweeps/{name}/scores", get(scores))
        .route("/sweeps/{name}/histories/{history}/questions/{question}", get(question))
        .route("/sweeps/{name}/histories/{history}/sessions", get(sessions))
        .route("/compare", get(compare))
        .fallback(async || (StatusCode::NOT_FOUND, "there is no such route"))
        .layer(map_response(error_as_json));
    Router::new().nest("/api/v1", routes).with_state(Arc::new(Api {
        client,
        overviews,
        questions: all,
        scores: Cache::new(PagePart::Scores),
    }))
}

/// The one that was last started comes first.
async fn sweeps(api: Shared, Query(paging): Query<Paging>) -> Reply {
    let sweeps = api.client.status(None).await?.sweeps.into_iter();
    let sweeps = sweeps.sorted_by_cached_key(|it| Reverse(it.started_at.clone())).map(|it| {
        let mut sweep = json!(it);
        sweep["name"] = sweep["progress"]["sweep"].clone();
        sweep
    });
    paging.reply(&sweeps.collect())
}

async fn status(api: Shared, Path(name): Path<String>) -> Reply {
    Ok(json(&api.client.status(Some(&name)).await?))
}

async fn overview(api: Shared, Path(name): Path<String>) -> Reply {
    Ok(json(&*api.overviews.get(&api.client, &name).await?))
}

async fn questions(api: Shared, Path(name): Path<String>, Query(paging): Query<Paging>) -> Reply {
    paging.reply(&*api.questions.get(&api.client, &name).await?)
}

async fn scores(api: Shared, Path(name): Path<String>, Query(paging): Query<Paging>) -> Reply {
    paging.reply(&*api.scores.get(&api.client, &name).await?)
}

async fn question(
    api: Shared,
    Path((name, history, question)): Path<(String, usize, usize)>,
) -> Reply {
    Ok(json(&fetch(&api.client, &name, PagePart::Question { history, question }).await?))
}

async fn sessions(
    api: Shared,
    Path((name, history)): Path<(String, usize)>,
    Query(paging): Query<Paging>,
) -> Reply {
    paging.reply(&fetch(&api.client, &name, PagePart::Sessions { history }).await?)
}

#[derive(Deserialize)]
struct Sides {
    a: String,
    b: String,
}

/// Each row's `flipped` is paged.
async fn compare(
    api: Shared,
    Query(Sides { a, b }): Query<Sides>,
    Query(paging): Query<Paging>,
) -> Reply {
    let query = memsweep_report::Query::Comparison { other: b, margin: 0.0, metric: None };
    let Data::Comparison(comparison) = api.client.report(&a, &query).await? else {
        return Err(Error::other("the coordinator sent other data than was asked for").into());
    };
    let mut comparison = json!(comparison);
    for row in comparison["rows"].as_array_mut().into_iter().flatten() {
        let (page, total) = paging.of(&row["flipped"])?;
        (row["flipped"], row["flipped_total"]) = (json!(page), json!(total));
    }
    Ok(json(&comparison))
}

#[derive(Deserialize)]
struct Paging {
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
}

impl Paging {
    /// Gives the length of the whole list too.
    fn of<'a>(&self, list: &'a Value) -> Result<(&'a [Value], usize), Refusal> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        if limit > MAX_LIMIT {
            return Err(Refusal(
                StatusCode::BAD_REQUEST,
                format!("`limit` is at most {MAX_LIMIT}"),
            ));
        }
        let all = list.as_array().map_or(&[][..], Vec::as_slice);
        let rest = all.get(self.offset..).unwrap_or_default();
        Ok((&rest[..limit.min(rest.len())], all.len()))
    }

    fn reply(&self, list: &Value) -> Reply {
        let (page, total) = self.of(list)?;
        Ok(([("x-total-count", total)], json(&page)).into_response())
    }
}

fn json(data: &impl Serialize) -> Response {
    let text = serde_json::to_string(data).expect("plain data serializes");
    ([(CONTENT_TYPE, JSON)], text).into_response()
}

/// axum says in plain text what is wrong with a path or a query.
async fn error_as_json(response: Response) -> Response {
    let status = response.status();
    if response.headers().get(CONTENT_TYPE).is_none_or(|kind| kind == JSON) {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    Refusal(status, String::from_utf8_lossy(&text).into()).into_response()
}

pub(crate) struct Refusal(pub(crate) StatusCode, pub(crate) String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::BadInput(bad) => Self(StatusCode::NOT_FOUND, bad.inline()),
            Error::Other(cause) => Self(StatusCode::SERVICE_UNAVAILABLE, cause),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, json(&json!({"error": self.1}))).into_response()
    }
}
