//! The page's own files. They hold no data, so they need no token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! asset {
    ($name:literal, $kind:expr) => {
        (
            concat!("/page/", $name),
            $kind,
            include_str!(concat!("page/", $name)),
        )
    };
}

const FILES: &[(&str, &str, &str)] = &[
    ("/", HTML, include_str!("page/index.html")),
    asset!("icon.svg", "image/svg+xml"),
    asset!("theme.css", CSS),
    asset!("layout.css", CSS),
    asset!("racks.css", CSS),
    asset!("details.css", CSS),
    asset!("main.js", SCRIPT),
    asset!("api.js", SCRIPT),
    asset!("key.js", SCRIPT),
    asset!("storage.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("states.js", SCRIPT),
    asset!("summary.js", SCRIPT),
    asset!("racks.js", SCRIPT),
    asset!("problems.js", SCRIPT),
    asset!("node.js", SCRIPT),
    asset!("waterfall.js", SCRIPT),
    asset!("rollouts.js", SCRIPT),
];

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    (FILES.iter()).fold(Router::new(), |router, &(path, kind, text)| {
        router.route(
            path,
            get(move || async move { ([(CONTENT_TYPE, kind)], text) }),
        )
    })
}
