//! Attributes that nodes can neither read nor search by. A search by a password's prefix would
//! give it away one character at a time.

/// These cover the passwords, hashes and keys of OpenLDAP, 389, Samba, Kerberos, FreeIPA and
/// Active Directory.
const SECRET_ENDINGS: &[&str] = &[
    "password",
    "pwd",
    "rootpw",
    "passwordhistory",
    "pwdhistory",
    "nthash",
    "credentials",
    "secret",
    "secretkey",
    "privatekey",
    "principalkey",
    "krbmkey",
    "krb5key",
    "otpkey",
    "pkcs12",
];

/// `more` is the inventory's `ldap.hide`.
pub fn is_hidden(attribute: &str, more: &[String]) -> bool {
    let name = attribute.split(';').next().unwrap_or_default();
    let name = name.to_ascii_lowercase();
    // An OID could be any attribute's, and a matching rule with no attribute tries them all.
    let named = name.starts_with(|c: char| c.is_ascii_alphabetic()) && !name.contains('.');
    !named || SECRET_ENDINGS.iter().any(|end| name.ends_with(end)) || more.contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_under_any_spelling() {
        let names = "userPassword USERPASSWORD;binary 2.5.4.35 OID.2.5.4.35 sambaNTPassword \
                     unicodePwd pwdHistory krbPrincipalKey ipaNTHash homePhone";
        for name in names.split(' ').chain([""]) {
            assert!(is_hidden(name, &["homephone".into()]), "{name}");
        }
    }

    #[test]
    fn what_clients_need_is_not() {
        let names = "uid sshPublicKey automountKey pwdLastSet pwdAccountLockedTime \
                     krbPasswordExpiration shadowLastChange member;range=0-1499";
        for name in names.split(' ') {
            assert!(!is_hidden(name, &[]), "{name}");
        }
    }
}
