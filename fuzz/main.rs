//! One libFuzzer program for all targets. `scripts/fuzz` builds it, and names the target.
#![no_main]

mod targets;

use std::sync::LazyLock;

static TARGET: LazyLock<targets::Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET names the target");
    let mut all = targets::ALL.iter();
    all.find(|(known, _)| *known == name)
        .expect("no such target")
        .1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
