//! The page's files, which are built into the program. They hold no data, so they need no token.

use axum::http::{Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};

use crate::problem::Problem;

macro_rules! assets {
    ($($name:literal,)*) => { &[$(($name, include_str!(concat!("../assets/", $name)))),*] };
}

const PAGE: &str = include_str!("../assets/index.html");

const ASSETS: &[(&str, &str)] = assets![
    "api.mjs",
    "diff.mjs",
    "dom.mjs",
    "format.mjs",
    "icon.svg",
    "json.mjs",
    "keys.mjs",
    "main.mjs",
    "parts/body.mjs",
    "parts/browse.mjs",
    "parts/chart.mjs",
    "parts/difference.mjs",
    "parts/filters.mjs",
    "parts/flow.mjs",
    "parts/health.mjs",
    "parts/history.mjs",
    "parts/icons.mjs",
    "parts/outcome.mjs",
    "parts/progress.mjs",
    "parts/replay-form.mjs",
    "parts/sidebar.mjs",
    "parts/snapshot.mjs",
    "parts/table.mjs",
    "parts/widgets.mjs",
    "route.mjs",
    "state.mjs",
    "styles/charts.css",
    "styles/code.css",
    "styles/controls.css",
    "styles/layout.css",
    "styles/message.css",
    "styles/progress.css",
    "styles/tables.css",
    "styles/theme.css",
    "styles/widgets.css",
    "theme.mjs",
    "views/causes.mjs",
    "views/change.mjs",
    "views/edit.mjs",
    "views/job.mjs",
    "views/journals.mjs",
    "views/message.mjs",
    "views/messages.mjs",
    "views/overview.mjs",
    "views/rule.mjs",
    "views/run.mjs",
];

/// Any path outside `/assets/` gets the one page, which draws the view that its address names.
pub(crate) async fn serve(method: Method, uri: Uri) -> Result<Response, Problem> {
    if method != Method::GET && method != Method::HEAD {
        return Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "pages can only be read"));
    }
    let (name, text) = match uri.path().strip_prefix("/assets/") {
        Some(name) => {
            *ASSETS.iter().find(|(known, _)| *known == name).ok_or_else(|| Problem::not_found("no such file"))?
        }
        None => ("index.html", PAGE),
    };
    let content_type = match name.rsplit('.').next() {
        Some("mjs") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, content_type)], text).into_response())
}
