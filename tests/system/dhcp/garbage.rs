//! No packet panics the server or draws a malformed reply.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use testkit::dhcp::*;

use super::site::*;

/// Valid enough to get past the header, then damaged.
fn damaged_request() -> impl Strategy<Value = Packet> {
    let start = (0..9_u8, select(vec![N01, N02, STRANGER]), any::<bool>());
    let code = select(vec![12, 50, 52, 53, 54, 55, 57, 60, 61, 77, 81, 82, 93, 94]);
    let value = prop_oneof![
        4 => vec(any::<u8>(), 0..5),
        1 => vec(any::<u8>(), 200..=255),
        2 => select(vec![1, 11, 100]).prop_map(|last| local(last).octets().to_vec()),
    ];
    let damage = vec((any::<usize>(), any::<u8>()), 0..8);
    let length = prop_oneof![4 => Just(usize::MAX), 1 => 0..300_usize];
    let parts = (start, vec((code, value), 0..6), damage, length);
    parts.prop_map(|((kind, mac, relayed), options, damage, length)| {
        let mut packet = Packet::new(kind, mac);
        if relayed {
            packet = packet.via(RELAY);
        }
        for (code, value) in options {
            packet = packet.option(code, &value);
        }
        for (position, byte) in damage {
            let position = position % packet.0.len();
            packet.0[position] = byte;
        }
        packet.0.truncate(length);
        packet
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(67),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn damaged_requests_get_silence_or_a_sound_reply(requests in vec(damaged_request(), 25)) {
        let daemon = Daemon::with_pool(100, 101);
        for request in &requests {
            for answer in [67, 68].into_iter().flat_map(|port| daemon.answer_port(request, port)) {
                let reply = Packet(answer.packet);
                prop_assert!((300..=1472).contains(&reply.0.len()));
                prop_assert_eq!(&reply.0[4..8], &request.0[4..8]);
                prop_assert!(!reply.options().is_empty());
            }
        }
        prop_assert_eq!(daemon.reply(&Packet::new(DISCOVER, N01)).address(), local(11));
    }
}

#[test]
fn no_hardware_address_length_panics() {
    let daemon = Daemon::new();
    for length in 0..=255 {
        let answer = daemon.answer(&Packet::new(DISCOVER, N01).with(2, &[length]));
        assert_eq!(answer.is_ok(), length == 6);
    }
}
