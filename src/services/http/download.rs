//! Files as responses, with Range, HEAD and conditional requests.

use std::fs::File;
use std::ops::Range;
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

/// Serves a file that never changes, without a copy.
pub async fn download_fixed(file: &Path, request: Request) -> Response {
    let connection = request.extensions().get::<Sendfile>().cloned();
    let connection = connection.filter(|_| request.method() == Method::GET);
    let response = download(file, request).await;
    match (connection, extent(&response), File::open(file)) {
        (Some(connection), Some((range, _)), Ok(file)) => {
            response.map(|_| connection.body(file.into(), range))
        }
        _ => response,
    }
}

/// The bytes of a file that a response has, and the file's size.
fn extent(response: &Response) -> Option<(Range<u64>, u64)> {
    if response.status() != StatusCode::PARTIAL_CONTENT {
        return whole_length(response).map(|length| (0..length, length));
    }
    let range = response.headers().get(header::CONTENT_RANGE)?;
    let numbers = range.to_str().ok()?.split([' ', '-', '/']);
    match Vec::from_iter(numbers.filter_map(|it| it.parse().ok()))[..] {
        [first, last, size] => Some((first..last + 1, size)),
        _ => None,
    }
}

/// Calls `sent` with how far into the file a response has got, and with the file's size.
pub fn on_progress(response: Response, sent: impl Fn(u64, u64) + Send + 'static) -> Response {
    let Some((Range { mut start, .. }, size)) = extent(&response) else {
        return response;
    };
    response.map(|body| {
        Body::from_stream(body.into_data_stream().inspect(move |chunk| {
            start += chunk.as_ref().map_or(0, |bytes| bytes.len() as u64);
            sent(start, size);
        }))
    })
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
