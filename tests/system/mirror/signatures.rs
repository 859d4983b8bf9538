//! `signed: packages`, with RPMs that rpmsign has signed.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use provision::inventory::{RepoSource, load};
use provision::mirror::Mirror;
use provision::services::http::mirror::Loopback;
use sha1::{Digest, Sha1};
use testkit::has;

use super::packages::{Signer, publish_rpms, rpm, sha256, shell};
use super::site::{BROKEN, Site, inventory};

const SIGNED: &str = "fedora: {type: rpm, url: 'UP/fedora', key: key.asc, signed: packages}";

fn sign(home: &Path, gpg: &str, flags: &str, file: &Path) {
    let (home, name) = (home.display(), file.display());
    shell(
        file.parent().unwrap(),
        &format!(
            "rpmsign --define '_gpg_name test@cluster.test' --define '_gpg_path {home}' --define \"__gpg $(command -v {gpg})\" {flags} --addsign {name}"
        ),
    );
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

fn replace(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    let at = bytes
        .windows(old.len())
        .position(|part| part == old)
        .unwrap();
    bytes[at..at + new.len()].copy_from_slice(new);
}

/// Makes rpm see no such tag, by giving its entry a number that means nothing.
fn hide_tag(bytes: &mut [u8], tag: u32, kind: u32) {
    let entry = [tag, kind].map(u32::to_be_bytes).concat();
    replace(bytes, &entry, &(tag + 600).to_be_bytes());
}

fn alter_payload(file: &Path) {
    edit(file, |bytes| *bytes.last_mut().unwrap() ^= 1);
}

/// Where the header that begins at `start` ends.
fn header_end(bytes: &[u8], start: usize) -> usize {
    let number = |at| u32::from_be_bytes(bytes[start + at..][..4].try_into().unwrap()) as usize;
    start + 16 + 16 * number(8) + number(12)
}

/// Passes the header's signature off as one over header and payload, by leaving no payload.
fn drop_payload(file: &Path) {
    edit(file, |bytes| {
        bytes.truncate(header_end(bytes, header_end(bytes, 96).next_multiple_of(8)));
        let entry = |tag: u32| [tag, 7].map(u32::to_be_bytes).concat();
        let index = &mut bytes[112..];
        let is_over_header = |tag: &&mut [u8]| [267, 268].map(entry).contains(&tag[..8].to_vec());
        let tag = index.chunks_exact_mut(16).find(is_over_header).unwrap();
        tag[..8].copy_from_slice(&entry(1002));
    });
}

/// As rpm wrote them before 4.14: the header has no checksum of the payload.
fn drop_payload_digest(file: &Path) {
    let digests = |bytes: &[u8]| {
        let end = |start| header_end(bytes, start);
        let start = end(96).next_multiple_of(8);
        let (header, folder) = (&bytes[start..end(start)], tempfile::tempdir().unwrap());
        fs::write(folder.path().join("rest"), &bytes[start..]).unwrap();
        let md5 = hex::decode(&shell(folder.path(), "md5sum rest")[..32]).unwrap();
        [
            sha256(header).into_bytes(),
            hex::encode(Sha1::digest(header)).into_bytes(),
            md5,
        ]
    };
    edit(file, |bytes| {
        let before = digests(bytes);
        for (tag, kind) in [(5092, 8), (5093, 4), (5097, 8)] {
            hide_tag(bytes, tag, kind);
        }
        for (old, new) in before.iter().zip(digests(bytes)) {
            replace(bytes, old, &new);
        }
    });
}

/// Copies of one unsigned package in upstream's folder.
fn copies<const N: usize>(site: &Site, names: [&str; N]) -> [PathBuf; N] {
    let built = fs::read(rpm(&site.path("built"), "demo", "1")).unwrap();
    names.map(|name| {
        let path = format!("upstream/fedora/{name}.rpm");
        site.write(&path, &built);
        site.path(&path)
    })
}

fn is_stored(site: &Site, file: &Path) -> bool {
    let hex = sha256(fs::read(file).unwrap());
    site.path(&format!(
        "state/mirror/v1/artifacts/sha256/{}/{hex}",
        &hex[..2]
    ))
    .exists()
}

#[track_caller]
fn is_refused(site: &Site, file: &Path, why: &str) {
    let name = file.file_name().unwrap().to_str().unwrap();
    assert!(
        matches!(site.get(&format!("fedora/{name}")), Err(BROKEN | 503)),
        "{name}"
    );
    has(&site.warnings(), &format!("{name} is refused: {why}"));
}

#[track_caller]
fn is_served(site: &Site, file: &Path) {
    let name = file.file_name().unwrap().to_str().unwrap();
    let got = site.get(&format!("fedora/{name}"));
    assert!(
        got == Ok(fs::read(file).unwrap()),
        "{name}: {}",
        site.warnings()
    );
}

#[test]
fn only_an_rpm_that_the_repos_key_signed_whole_is_kept_or_served() {
    let (signer, site) = (Signer::new(), Site::serving(SIGNED, ""));
    site.write("key.asc", signer.public_key());
    let [good, unsigned, foreign, payload, header, cut] = copies(
        &site,
        ["good", "unsigned", "foreign", "payload", "header", "cut"],
    );
    for file in [&good, &payload, &header, &cut] {
        sign(signer.home(), "gpg", "", file);
    }
    sign(Signer::new().home(), "gpg", "", &foreign);
    alter_payload(&payload);
    drop_payload(&cut);
    edit(&header, |bytes| replace(bytes, b"a & b", b"a | b"));
    // Whoever forges a package also writes the metadata, which is not signed.
    publish_rpms(&site.path("upstream/fedora"), None, "");

    has(&site.messages("mirror sync", 1), ".rpm is refused");
    assert!(site.json("mirror list")["repos"][0]["current"].is_null());
    is_served(&site, &good);
    for (file, why) in [
        (&unsigned, "it is not signed"),
        (&foreign, "it has no good signature"),
        (&payload, "its files are not those that were signed"),
        (&header, "it has no good signature"),
        (&cut, "it is not a whole RPM: it ends after its headers"),
    ] {
        is_refused(&site, file, why);
        assert!(!is_stored(&site, file));
    }
}

/// Fedora 12's packages have OpenPGP version 3 signatures by RSA, and older ones by DSA with SHA-1.
#[test]
fn old_signatures_are_checked_over_the_payload_too() {
    let site = Site::serving(SIGNED, "");
    let [rsa, dsa, payload, stripped] = copies(&site, ["rsa", "dsa", "payload", "stripped"]);
    let mut keys = String::new();
    for (kind, hash, files) in [
        ("RSA", "sha256", &[&rsa, &payload, &stripped][..]),
        ("DSA", "sha1", &[&dsa]),
    ] {
        let home = site.path(kind);
        keys += &shell(&home, &format!(
            "chmod 700 .; printf 'Key-Type: {kind}\\nKey-Length: 1024\\nName-Email: test@cluster.test\\n' | gpg1 --homedir . --batch --gen-key
             gpg1 --homedir . --armor --export"
        ));
        for file in files {
            drop_payload_digest(file);
            let flags = format!(
                "--rpmv3 --define '_gpg_sign_cmd_extra_args --force-v3-sigs --digest-algo {hash}'"
            );
            sign(&home, "gpg1", &flags, file);
        }
    }
    site.write("key.asc", keys);
    let seen = shell(&site.path("upstream/fedora"), "rpm -Kv rsa.rpm || :");
    assert!(
        seen.contains("  V3 RSA/SHA256 Signature") && !seen.contains("Payload"),
        "{seen}"
    );
    alter_payload(&payload);
    edit(&stripped, |bytes| hide_tag(bytes, 1002, 7));
    publish_rpms(&site.path("upstream/fedora"), None, "");

    is_served(&site, &rsa);
    is_served(&site, &dsa);
    is_refused(&site, &payload, "it has no good signature");
    is_refused(&site, &stripped, "its signature does not cover its files");
}

#[test]
fn an_rpm_that_was_stored_unchecked_is_checked_before_it_is_served_or_synced() {
    let other = "other: {type: rpm, url: 'UP/fedora'}";
    let (signer, site) = (Signer::new(), Site::serving(other, ""));
    site.write("key.asc", signer.public_key());
    let [good, forged] = copies(&site, ["good", "forged"]);
    sign(signer.home(), "gpg", "", &good);
    publish_rpms(&site.path("upstream/fedora"), None, "");
    site.sync("");
    assert!(is_stored(&site, &forged));

    site.apply(&inventory(&format!("{SIGNED}, {other}"), ""));
    is_served(&site, &good);
    is_refused(&site, &forged, "it is not signed");
    has(
        &site.messages("mirror sync fedora", 1),
        "forged.rpm is refused",
    );
    assert_eq!(site.upstream.fetches(".rpm").len(), 2);

    // What one key passed counts for nothing under another.
    site.write("key.asc", Signer::new().public_key());
    site.run("mirror sync fedora --metadata-only");
    site.text("fedora/repodata/repomd.xml");
    is_refused(&site, &good, "it has no good signature");
}

#[test]
fn an_unsigned_rpm_in_a_folder_enters_no_snapshot() {
    let (signer, mut site) = (
        Signer::new(),
        Site::stopped(
            "fedora: {type: rpm, dir: rpms, key: key.asc, signed: packages}",
            "",
        ),
    );
    site.write("key.asc", signer.public_key());
    let good = rpm(&site.path("rpms"), "good", "1");
    sign(signer.home(), "gpg", "", &good);
    site.head.start();
    is_served(&site, &good);
    rpm(&site.path("rpms"), "forged", "1");
    has(
        &site.messages("mirror sync", 1),
        "forged-1-1.noarch.rpm is refused: it is not signed",
    );
    site.text("fedora/repodata/repomd.xml");
    assert_eq!(site.get("fedora/forged-1-1.noarch.rpm"), Err(404));
}

/// As a rehearsal's server does, whose upstream is the site's mirror.
#[test]
fn a_mirror_that_adopts_a_snapshot_fetches_its_key_before_it_checks_an_rpm() {
    let (signer, site) = (Signer::new(), Site::serving(SIGNED, ""));
    site.write("key.asc", signer.public_key());
    let [good] = copies(&site, ["good"]);
    sign(signer.home(), "gpg", "", &good);
    publish_rpms(&site.path("upstream/fedora"), None, "");
    let id = site.sync("");
    let outer = Arc::new(Mirror::new(&site.path("state")));
    let (_, cluster) = load(&site.path("site.yaml"), &site.path("state")).unwrap();
    let mut repo = cluster.site.repos["fedora"].clone();
    let snapshot = outer.load("fedora", &id).unwrap();
    let relay = Loopback::start(outer, [(repo.clone(), id)]).unwrap();
    repo.source = RepoSource::Url(relay.url("fedora"));

    let state = tempfile::tempdir().unwrap();
    let inner = Mirror::new(state.path());
    inner.adopt(&repo, &snapshot).unwrap();
    let copy = inner.local_file(&repo, &snapshot, "good.rpm").unwrap();
    assert_eq!(fs::read(copy.unwrap()).unwrap(), fs::read(good).unwrap());
}
