//! Compares another server's answer for one of our names with ours.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use hickory_proto::op::{Message, MessageType, ResponseCode};
use hickory_proto::rr::{Record, RecordType};

use super::Zone;
use crate::services::Comparison;
use crate::text::printable;

/// Compares an overheard answer with ours. `None` unless it is the whole answer to a query for an
/// address or name of our zones.
pub fn compare(zone: &Zone, packet: &[u8], client: Ipv4Addr, head: Ipv4Addr) -> Option<Comparison> {
    let Message {
        metadata,
        queries,
        answers,
        ..
    } = Message::from_vec(packet).ok()?;
    let [query] = &queries[..] else {
        return None;
    };
    let kind = query.query_type();
    let is_answer = metadata.message_type == MessageType::Response
        && !metadata.truncation
        && [ResponseCode::NoError, ResponseCode::NXDomain].contains(&metadata.response_code);
    if !is_answer || ![RecordType::A, RecordType::PTR].contains(&kind) {
        return None;
    }
    let shown = |records: &[Record]| {
        let wanted = records.iter().filter(|record| record.record_type() == kind);
        let values =
            BTreeSet::from_iter(wanted.map(|record| record.data.to_string().to_lowercase()));
        match Vec::from_iter(values).join(" ") {
            nothing if nothing.is_empty() => "nothing".to_owned(),
            values => printable(&values, 300),
        }
    };
    let (theirs, ours) = (
        shown(&answers),
        shown(&zone.answer(query.name(), kind, client, head)?.records),
    );
    let difference = (theirs != ours).then(|| format!("DNS has {theirs}, and would have {ours}"));
    Some(Comparison {
        subject: query.name().to_lowercase().to_ascii(),
        differences: Vec::from_iter(difference),
    })
}
