//! Files as responses, with Range, HEAD and conditional requests.

use std::path::Path;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use tower::ServiceExt;
use tower_http::services::ServeFile;

pub async fn download(file: &Path, request: Request) -> Response {
    ServeFile::new(file).oneshot(request).await.into_response()
}

/// Runs `completed` just before the last bytes of a whole file go out, so that the client's next
/// request cannot overtake it.
pub fn on_completion(
    response: Response,
    completed: impl Future<Output = ()> + Send + 'static,
) -> Response {
    let length = response.headers().get(header::CONTENT_LENGTH);
    let length = length.and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    let Some(mut left) = length.filter(|_| response.status() == StatusCode::OK) else {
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
