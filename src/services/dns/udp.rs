//! Queries by UDP. hickory's own loop would spend a task and a channel on each.

use std::net::SocketAddr;
use std::pin::Pin;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hickory_server::net::BufDnsStreamHandle;
use hickory_server::net::runtime::TokioTime;
use hickory_server::net::xfer::Protocol;
use hickory_server::server::{Request, RequestHandler, ResponseHandle};

use super::handler::Handler;
use crate::services::intake::{Intake, Senders};

const MAX_QUERY: usize = 4096;
const RESPONSE: u8 = 0x80;
const OPCODE_AND_RECURSION: u8 = 0x79;
const FORMAT_ERROR: u8 = 1;

/// Serves until dropped. A reply that the kernel has no room for is lost, and the client asks again.
pub async fn serve(intake: &Intake, senders: &dyn Senders, handler: &Handler) {
    let socket = &intake.socket;
    let (mut buffer, mut reply) = (vec![0; MAX_QUERY], Vec::new());
    // Only forwarded queries wait, and the handler limits those.
    let mut forwarded = FuturesUnordered::<Pin<Box<_>>>::new();
    loop {
        let received = tokio::select! {
            biased;
            Some(()) = forwarded.next(), if !forwarded.is_empty() => continue,
            received = intake.receive(senders, &mut buffer) => received,
        };
        let Ok(received) = received else {
            continue;
        };
        let (query, client) = (&buffer[..received.length], received.source);
        if handler.answer_plainly(query, *client.ip(), &mut reply) {
            let _ = socket.try_send_to(&reply, client.into());
            continue;
        }
        let query = query.to_vec();
        let mut answer = Box::pin(async move {
            if let Some(reply) = reply_to(query, client.into(), handler).await {
                let _ = socket.try_send_to(&reply, client.into());
            }
        });
        if (&mut answer).now_or_never().is_none() {
            forwarded.push(answer);
        }
    }
}

pub async fn reply_to(query: Vec<u8>, client: SocketAddr, handler: &Handler) -> Option<Vec<u8>> {
    let [high, low, flags, ..] = *query.first_chunk::<12>()?;
    // Two servers would otherwise answer each other for ever.
    if flags & RESPONSE != 0 {
        return None;
    }
    let Ok(request) = Request::from_bytes(query, client, Protocol::Udp) else {
        let flags = RESPONSE | flags & OPCODE_AND_RECURSION;
        return Some([&[high, low, flags, FORMAT_ERROR][..], &[0; 8]].concat());
    };
    let (sender, mut replies) = BufDnsStreamHandle::new(client);
    let responder = ResponseHandle::new(client, sender, Protocol::Udp);
    (handler.handle_request::<_, TokioTime>(&request, responder)).await;
    Some(replies.next().await?.into_parts().0)
}
