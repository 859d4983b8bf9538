//! Files as responses, with Range, HEAD and conditional requests.

use std::fs::File;
use std::path::Path;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use tower::ServiceExt;
use tower_http::services::ServeFile;

use super::sendfile::Sendfile;

pub async fn download(file: &Path, request: Request) -> Response {
    ServeFile::new(file).oneshot(request).await.into_response()
}

/// Serves a file that never changes. All of it, which is what a boot asks for, is sent without a
/// copy.
pub async fn download_fixed(file: &Path, request: Request) -> Response {
    let connection = request.extensions().get::<Sendfile>().cloned();
    let connection = connection.filter(|_| request.method() == Method::GET);
    let response = download(file, request).await;
    match (connection, whole_length(&response), File::open(file)) {
        (Some(connection), Some(length), Ok(file)) => {
            response.map(|_| connection.body(file.into(), 0..length))
        }
        _ => response,
    }
}

fn whole_length(response: &Response) -> Option<u64> {
    let length = response.headers().get(header::CONTENT_LENGTH)?;
    let length = length.to_str().ok()?.parse().ok();
    length.filter(|_| response.status() == StatusCode::OK)
}

/// Runs `completed` just before the last bytes of a whole file go out, so that the client's next
/// request cannot overtake it.
pub fn on_completion(
    response: Response,
    completed: impl Future<Output = ()> + Send + 'static,
) -> Response {
    let Some(mut left) = whole_length(&response) else {
        return response;
    };
    let mut completed = Some(completed);
    response.map(|body| {
        Body::from_stream(body.into_data_stream().then(move |chunk| {
            left = left.saturating_sub(chunk.as_ref().map_or(0, |bytes| bytes.len() as u64));
            let completed = completed.take_if(|_| left == 0);
            async move {
                if let Some(completed) = completed {
                    completed.await;
                }
                chunk
            }
        }))
    })
}
