//! The extended headers of a tar archive. The tar library cannot read a value that has a newline in
//! it, as most ACLs have.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use tar::Header;

const BLOCK: usize = 512;
/// The id of an ACL's entry that names nobody.
const NO_ID: u32 = u32::MAX;

pub type Records = BTreeMap<String, Vec<u8>>;

/// The records for one entry, from the bytes between the previous entry's data and its own.
pub fn records(bytes: &[u8]) -> Result<Records> {
    let (mut rest, mut records) = (&bytes[bytes.len() % BLOCK..], Records::new());
    while let Some((header, after)) = rest.split_at_checked(BLOCK) {
        let header = Header::from_byte_slice(header);
        let kind = header.entry_type();
        if !(kind.is_pax_local_extensions() || kind.is_gnu_longname() || kind.is_gnu_longlink()) {
            break;
        }
        let size = usize::try_from(header.entry_size()?)?;
        let mut data = after.get(..size).context("its header is cut short")?;
        while kind.is_pax_local_extensions() && !data.is_empty() {
            let (key, value);
            (key, value, data) = record(data).context("its extended header is damaged")?;
            records.insert(key.to_owned(), value.to_vec());
        }
        rest = &after[size.next_multiple_of(BLOCK)..];
    }
    Ok(records)
}

/// Takes `LENGTH KEY=VALUE\n` from the start.
fn record(data: &[u8]) -> Option<(&str, &[u8], &[u8])> {
    let space = data.iter().position(|&byte| byte == b' ')?;
    let length = str::from_utf8(&data[..space]).ok()?.parse().ok()?;
    let (record, rest) = data.split_at_checked(length)?;
    let setting = record.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = setting.iter().position(|&byte| byte == b'=')?;
    let key = str::from_utf8(&setting[..equals]).ok()?;
    Some((key, &setting[equals + 1..], rest))
}

/// The value of the extended attribute for an ACL that an archive has as text. `id_of` is given a
/// name, and whether that is a group's.
pub fn acl(text: &str, id_of: impl Fn(&str, bool) -> Result<u32>) -> Result<Vec<u8>> {
    let mut entries = Vec::new();
    let lines = text.split([',', '\n']);
    let lines = lines.map(|line| line.split('#').next().unwrap_or_default().trim());
    for line in lines.filter(|line| !line.is_empty()) {
        let (kind, name, rights) = match Vec::from_iter(line.split(':'))[..] {
            // bsdtar adds the name's id.
            [kind, name, rights] | [kind, _, rights, name] => (kind, name, rights),
            _ => bail!("its ACL is damaged"),
        };
        let (tag, id): (u16, _) = match (kind, name) {
            ("user", "") => (0x01, NO_ID),
            ("user", _) => (0x02, id_of(name, false)?),
            ("group", "") => (0x04, NO_ID),
            ("group", _) => (0x08, id_of(name, true)?),
            ("mask", "") => (0x10, NO_ID),
            ("other", "") => (0x20, NO_ID),
            _ => bail!("its ACL is damaged"),
        };
        let bit = |letter| u16::from(rights.contains(letter));
        entries.push((tag, id, bit('r') << 2 | bit('w') << 1 | bit('x')));
    }
    entries.sort_unstable();
    let mut value = Vec::from(2u32.to_le_bytes());
    for (tag, id, rights) in entries {
        value.extend([tag, rights].into_iter().flat_map(u16::to_le_bytes));
        value.extend(id.to_le_bytes());
    }
    Ok(value)
}
