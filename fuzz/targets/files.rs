//! What an upstream repo or an imported archive can hold.

use std::fs;
use std::io::Write;
use std::sync::LazyLock;

use provision::image::pax;
use provision::mirror::{Mirror, PgpKeyring, verify_rpm};
use sha2::{Digest, Sha256};

use super::{SITE, cluster};

/// The headers before one entry of a tar archive.
pub fn pax(input: &[u8]) {
    for value in pax::records(input).unwrap_or_default().values() {
        assert!(value.len() < input.len());
        if let Ok(acl) = pax::acl(&String::from_utf8_lossy(value), |name, _| Ok(name.parse()?)) {
            assert_eq!(acl.len() % 8, 4);
        }
    }
}

/// The first line names a file of a repo, and the rest is its content. An index gets a top-level
/// file that lists it rightly, since nothing is read before its checksum is.
pub fn repo(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    let (Some(Ok(name)), Some(content)) = (parts.next().map(str::from_utf8), parts.next()) else {
        return;
    };
    let (sum, size) = (hex::encode(Sha256::digest(content)), content.len());
    let (kind, top, listing) = match name {
        "Release" => ("deb", name, String::new()),
        "Packages" | "Packages.gz" | "Packages.xz" | "Packages.zst" | "Packages.lzma" => {
            ("deb", "Release", format!("SHA256:\n {sum} {size} {name}\n"))
        }
        "repodata/repomd.xml" => ("rpm", name, String::new()),
        "primary.xml" | ".treeinfo" => (
            "rpm",
            "repodata/repomd.xml",
            format!(
                "<repomd><data type='{}'><checksum type='sha256'>{sum}</checksum>\
                 <location href='{name}'/></data></repomd>",
                if name == ".treeinfo" {
                    "other"
                } else {
                    "primary"
                }
            ),
        ),
        _ => return,
    };
    let folder = tempfile::tempdir().unwrap();
    let (repo, state) = (folder.path().join("repo"), folder.path().join("state"));
    fs::create_dir_all(repo.join("repodata")).unwrap();
    fs::write(repo.join(top), listing).unwrap();
    fs::write(repo.join(name), content).unwrap();
    let site = format!("{SITE}repos: {{it: {{type: {kind}, dir: {repo:?}}}}}\n");
    let site = cluster(&site).unwrap().site;
    if let Ok(snapshot) = Mirror::new(&state).snapshot(&site.repos["it"], None) {
        assert!(Mirror::new(&state).load("it", snapshot.id()).is_ok());
    }
}

/// The public half of the throwaway key that signed the seeds.
static KEYRING: LazyLock<PgpKeyring> = LazyLock::new(|| {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, include_str!("rpm-key.asc")).unwrap();
    PgpKeyring::read(file.path()).unwrap()
});

/// No RPM passes with a byte more than was signed.
pub fn rpm(input: &[u8]) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).unwrap();
    if verify_rpm(&file, &KEYRING).is_ok() {
        file.write_all(b"\0").unwrap();
        assert!(verify_rpm(&file, &KEYRING).is_err());
    }
}
