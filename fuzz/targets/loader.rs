//! What a tree or a site can hand to yaboot.

use std::io::Cursor;

use provision::boot::yaboot::Limits;

use super::assert_printable;

/// The input serves as the loader, the kernel and the config.
pub fn yaboot(input: &[u8]) {
    let limits = Limits::of_binary(input);
    let [alone, with_initrd] =
        [None, Some(3 << 20)].map(|initrd| limits.check_kernel(Cursor::new(input), initrd));
    assert!(alone.is_ok() || with_initrd.is_err());
    assert!(alone.is_err() || input.starts_with(b"\x7fELF"));
    let config = limits.check_config(&String::from_utf8_lossy(input));
    for obstacle in [alone, with_initrd, config]
        .into_iter()
        .filter_map(Result::err)
    {
        assert_printable(&obstacle.to_string());
    }
}
