//! The keys of `repos`.

use super::scalars::*;
use super::shape::Shape::{self, *};
use super::shape::{optional, record, required};
use crate::inventory::{RepoKind, Signed};

#[rustfmt::skip]
pub const REPO: Shape = record("a repo", &[&[
    required("type", Choice(RepoKind::WORDS), "What it holds: rpm, deb or files"),
    optional("url", Text(HTTP_URL), "Where to mirror it from; for rpm, $basearch stands for each processor in use"),
    optional("dir", Served, "A folder of the site's own"),
    optional("iso", Path, "An installation image"),
    optional("from", Choice(&["host"]), "host: the Debian archive that the head's apt uses, with Debian's keys"),
    optional("key", Path, "The OpenPGP public key, or keyring, that signs it"),
    optional("signed", Choice(Signed::WORDS), "What `key` signs in an rpm repo; by default metadata"),
    optional("suites", List(&Text(SUITE)), "A deb repo's suites; by default the releases of what uses it, for Ubuntu with -updates and -security"),
    optional("components", List(&Text(SUITE)), "A deb repo's components; by default all, of which nodes use main, and on Ubuntu universe"),
    optional("architectures", List(&Text(NAME)), "By default all for rpm, and for deb those of the systems that use it"),
    optional("redirects", List(&Text(HTTP_URL)), "Other URLs below which upstream may redirect"),
    optional("priority", Number(1, 400), "Of the repos that have a package, the lowest number gives it; by default 99"),
    optional("user", Text(LINE), "The name to log in to upstream with"),
    optional("password", Secret, "That user's password or token"),
    optional("client_certificate", Path, "The PEM certificate to show to upstream"),
    optional("client_key", Secret, "That certificate's private key, as PEM"),
    optional("ca", Path, "The PEM file of upstream's CA; by default the head's trusted certificates"),
]]);
