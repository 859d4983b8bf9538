//! The site's directory, which is both our upstream and a peer.

use std::fs;

use anyhow::Result;
use testkit::succeed;

use crate::lab::{Lab, Server};

pub const BASE: &str = "dc=example,dc=org";
pub const PORT: u16 = 3890;
pub const LOCAL_URL: &str = "ldap://127.0.0.1:3890";
pub const USERS: u32 = 10_000;

/// Indexed, and with no log of operations, as the guide's chapter on tuning advises.
const CONFIG: &str = "include @PEERS@/etc/ldap/schema/core.schema
include @PEERS@/etc/ldap/schema/cosine.schema
include @PEERS@/etc/ldap/schema/nis.schema
modulepath @PEERS@/usr/lib/ldap
moduleload back_mdb
loglevel 0
database mdb
suffix dc=example,dc=org
directory @LAB@/directory
maxsize 1000000000
index objectClass,uid,uidNumber eq
";

/// `userN` has the number 100000 + N.
pub fn start(lab: &Lab) -> Result<Server> {
    let user = |n| {
        format!(
            "dn: uid=user{n},{BASE}\nobjectClass: account\nobjectClass: posixAccount\n\
             uid: user{n}\ncn: User {n}\nuidNumber: {}\ngidNumber: 100\n\
             homeDirectory: /home/user{n}\nloginShell: /bin/bash\n\n",
            100_000 + n
        )
    };
    let users: String = (0..USERS).map(user).collect();
    lab.write(
        "users.ldif",
        format!("dn: {BASE}\nobjectClass: domain\ndc: example\n\n{users}"),
    )?;
    lab.configure("slapd.conf", CONFIG)?;
    fs::create_dir(lab.path("directory"))?;
    succeed(&mut lab.command("slapadd -q -f slapd.conf -l users.ldif"));
    let serve = format!("slapd -d 0 -f slapd.conf -h ldap://0.0.0.0:{PORT}");
    lab.start("slapd", lab.command(&serve), PORT)
}
