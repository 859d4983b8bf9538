//! From a query to its reply.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use hickory_proto::op::{Edns, Header, HeaderCounts, Metadata, OpCode, ResponseCode};
use hickory_proto::rr::{DNSClass, RecordType};
use hickory_server::net::runtime::Time;
use hickory_server::server::{Request, RequestHandler, ResponseHandler, ResponseInfo};
use hickory_server::zone_handler::MessageResponseBuilder;

use super::answer::{Answer, MAX_UDP_BYTES};
use super::{Host, Zone};
use crate::services::quota::Quota;
use crate::services::throttle::Throttle;
use crate::text::printable;

const MAX_FORWARDS: usize = 1024;
const MAX_FORWARDS_PER_CLIENT: usize = 128;

/// Answers the queries that come to one address.
#[derive(Clone)]
pub struct Handler {
    host: Arc<dyn Host>,
    local: Ipv4Addr,
    forwards: Arc<Quota>,
    log: Arc<Throttle>,
}

impl Handler {
    pub fn new(host: Arc<dyn Host>, local: Ipv4Addr) -> Self {
        Self {
            host,
            local,
            forwards: Arc::new(Quota::new(MAX_FORWARDS, MAX_FORWARDS_PER_CLIENT)),
            log: Arc::new(Throttle::new(5)),
        }
    }

    /// Whether it was a plain query, and `reply` has its answer.
    pub fn answer_plainly(&self, query: &[u8], client: Ipv4Addr, reply: &mut Vec<u8>) -> bool {
        super::plain::answer(&self.host.zone(), query, (client, self.local), reply).is_some()
    }

    async fn answer(&self, zone: &Zone, request: &Request, client: Ipv4Addr) -> Answer {
        if request.version() > 0 {
            return ResponseCode::BADVERS.into();
        }
        if request.metadata.op_code != OpCode::Query {
            return ResponseCode::NotImp.into();
        }
        let [query] = request.queries.queries() else {
            return ResponseCode::FormErr.into();
        };
        let (name, kind) = (query.original().name(), query.query_type());
        if query.query_class() != DNSClass::IN
            || matches!(kind, RecordType::AXFR | RecordType::IXFR)
        {
            return ResponseCode::Refused.into();
        }
        if let Some(answer) = zone.answer(name, kind, client, self.local) {
            return answer;
        }
        let Some(forwarder) = zone.forwarder_for(client) else {
            return ResponseCode::Refused.into();
        };
        let failure = match self.forwards.take(client.into()) {
            Some(_permit) => match forwarder.ask(name, kind).await {
                Ok(answer) => return answer,
                Err(error) => printable(&error.to_string(), 200),
            },
            None => "too many queries at once".into(),
        };
        if self.log.admits(&failure, Instant::now()) {
            let name = name.to_ascii();
            tracing::warn!("DNS cannot forward {name} for {client}: {failure}");
        }
        ResponseCode::ServFail.into()
    }
}

#[async_trait]
impl RequestHandler for Handler {
    async fn handle_request<R: ResponseHandler, T: Time>(
        &self,
        request: &Request,
        mut responder: R,
    ) -> ResponseInfo {
        let client = match request.src().ip() {
            IpAddr::V4(client) => client,
            IpAddr::V6(_) => Ipv4Addr::UNSPECIFIED,
        };
        let zone = self.host.zone();
        let answer = self.answer(&zone, request, client).await;

        let mut metadata = Metadata::response_from_request(&request.metadata);
        metadata.response_code = answer.code;
        metadata.authoritative = answer.authoritative;
        metadata.recursion_available = zone.forwarder_for(client).is_some();
        // hickory cuts a UDP reply at the size in the reply's own OPT record.
        let edns = request.edns.as_ref().map(|asked| {
            let mut edns = Edns::new();
            edns.set_max_payload(asked.max_payload().min(MAX_UDP_BYTES));
            edns.set_dnssec_ok(asked.flags().dnssec_ok);
            edns
        });
        let builder = MessageResponseBuilder::new(&request.queries, edns.as_ref());
        let response = builder.build(metadata, &answer.records, [], &answer.soa, []);
        responder.send_response(response).await.unwrap_or_else(|_| {
            let counts = HeaderCounts::default();
            Header { metadata, counts }.into()
        })
    }
}
