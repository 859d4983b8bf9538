//! The keys of `repos`.

use super::scalars::*;
use super::shape::Shape::{self, *};
use super::shape::{optional, record, required};
use crate::inventory::{RepoKind, Signed};

#[rustfmt::skip]
pub const REPO: Shape = record("a repo", &[&[
    required("type", Choice(RepoKind::WORDS), "What it holds: rpm, deb or files"),
    optional("url", Text(HTTP_URL), "Where to mirror it from"),
    optional("dir", Served, "A folder of the site's own"),
    optional("iso", Path, "An installation image"),
    optional("from", Choice(&["host"]), "host: the Debian archive that the head's apt uses, with Debian's keys"),
    optional("key", Path, "The OpenPGP public key, or keyring, that signs it"),
    optional("signed", Choice(Signed::WORDS), "What `key` signs in an rpm repo; by default metadata"),
    optional("suites", List(&Text(SUITE)), "A deb repo's suites; by default the releases of what uses it"),
    optional("components", List(&Text(SUITE)), "A deb repo's components; by default all, of which nodes use main"),
    optional("architectures", List(&Text(NAME)), "By default all for rpm, and for deb those of the systems that use it"),
    optional("redirects", List(&Text(HTTP_URL)), "Other URLs below which upstream may redirect"),
]]);
