//! OpenPGP signatures. The `pgp` crate checks the mathematics; which keys count, and
//! when, is decided here.

use std::fs;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pgp::composed::{CleartextSignedMessage, Deserializable, DetachedSignature, SignedPublicKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::types::{KeyDetails, Tag, Timestamp};

const ARMOR: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";

#[derive(Debug, thiserror::Error)]
#[error("the {0} that signed it is revoked")]
struct Revoked(&'static str);

/// The public keys that may sign a repo.
pub struct PgpKeyring(Vec<SignedPublicKey>);

impl PgpKeyring {
    /// Reads a file of one or more public keys, binary or armored.
    pub fn read(path: &Path) -> Result<Self> {
        let shown = path.display();
        let bytes = fs::read(path).with_context(|| format!("cannot read the key {shown}"))?;
        let mut keys = Vec::new();
        match str::from_utf8(&bytes) {
            Ok(text) => {
                for (start, _) in text.match_indices(ARMOR) {
                    let block = SignedPublicKey::from_string_many(&text[start..]);
                    keys.extend(block.into_iter().flat_map(|(keys, _)| keys.flatten()));
                }
            }
            Err(_) => keys.extend(
                SignedPublicKey::from_bytes_many(&bytes[..])
                    .into_iter()
                    .flatten()
                    .flatten(),
            ),
        }
        ensure!(
            !keys.is_empty(),
            "{shown} holds no OpenPGP public key; make one with `gpg --export`"
        );
        Ok(Self(keys))
    }

    pub(super) fn armored(&self) -> Result<String> {
        let blocks = self
            .0
            .iter()
            .map(|key| Ok(key.to_armored_string(Default::default())?));
        blocks.collect()
    }

    /// Checks a clearsigned message. Returns the text that is signed, which is all that may be
    /// believed.
    pub(super) fn verify_inline(&self, message: &[u8]) -> Result<String> {
        let (message, _) =
            CleartextSignedMessage::from_armor(message).context("it is not a signed message")?;
        let text = message.signed_text();
        self.verify(message.signatures(), || text.as_bytes())?;
        Ok(text.replace("\r\n", "\n"))
    }

    pub(super) fn verify_detached(&self, content: &[u8], signatures: &[u8]) -> Result<()> {
        let (parsed, _) = DetachedSignature::from_reader_many(signatures)
            .context("its signature cannot be read")?;
        let signatures: Vec<_> = parsed.flatten().map(|one| one.signature).collect();
        self.verify(&signatures, || content)
    }

    /// Checks that one of the keys has signed `content`. One good signature is enough: archives
    /// sign with the old key and the new.
    pub(super) fn verify<R: Read>(
        &self,
        signatures: &[Signature],
        content: impl Fn() -> R,
    ) -> Result<()> {
        let mut objection = None;
        for signature in signatures {
            // The file may hold an older copy of a key that has been revoked since.
            let (mut good, mut revocation) = (false, None);
            for key in &self.0 {
                match judge(key, signature, &content) {
                    Ok(made_it) => good |= made_it,
                    Err(why) if why.is::<Revoked>() => revocation = Some(why),
                    Err(why) => objection = Some(why),
                }
            }
            if good && revocation.is_none() {
                return Ok(());
            }
            objection = revocation.or(objection);
        }
        let signers = signatures.iter().flat_map(Signature::issuer_key_id);
        let signers: Vec<_> = signers
            .map(|id| hex::encode_upper(id.as_ref()))
            .take(8)
            .collect();
        match objection {
            Some(why) => Err(why),
            None => bail!(
                "it has no good signature by the repo's `key`: it was altered, or the key is the wrong one (signed by: {})",
                signers.join(", ")
            ),
        }
    }
}

/// Whether `key` or a subkey made the signature; an error if it did and must not be believed.
/// A key that has expired since is believed, because old releases are never signed again.
fn judge<R: Read>(
    key: &SignedPublicKey,
    signature: &Signature,
    content: impl Fn() -> R,
) -> Result<bool> {
    let primary = &key.primary_key;
    let made = seconds(signature.created());
    if signature.verify(primary, content()).is_err() {
        let mut subkeys = key.public_subkeys.iter();
        let Some(subkey) = subkeys.find(|subkey| signature.verify(&subkey.key, content()).is_ok())
        else {
            return Ok(false);
        };
        ensure!(
            subkey.verify_bindings(primary).is_ok(),
            "the subkey that signed it is not bound to the repo's `key`"
        );
        let revoked = subkey
            .signatures
            .iter()
            .any(|one| one.typ() == Some(SignatureType::SubkeyRevocation));
        ensure!(!revoked, Revoked("subkey"));
        let binding = subkey
            .signatures
            .iter()
            .max_by_key(|one| seconds(one.created()));
        ensure!(
            binding.is_some_and(|one| one.key_flags().sign()),
            "the subkey that signed it is not for signing"
        );
        ensure!(
            !expired(subkey.key.created_at(), binding, made),
            "the subkey had expired when it signed; get a newer copy of the key"
        );
    }
    let details = &key.details;
    let revoked = details
        .revocation_signatures
        .iter()
        .any(|one| one.verify_key(primary).is_ok());
    ensure!(!revoked, Revoked("key"));
    let certifications = details.users.iter().flat_map(|user| {
        let own = |one: &&Signature| {
            one.verify_certification(primary, Tag::UserId, &user.id)
                .is_ok()
        };
        user.signatures.iter().filter(own)
    });
    let newest = certifications.max_by_key(|one| seconds(one.created()));
    ensure!(
        !expired(primary.created_at(), newest, made),
        "the key had expired when it signed; get a newer copy of it"
    );
    ensure!(
        signature.hash_alg() != Some(HashAlgorithm::Md5),
        "its signature uses MD5"
    );
    let life = signature
        .signature_expiration_time()
        .and_then(|life| life.as_secs());
    let now = seconds(Some(Timestamp::now()));
    ensure!(
        life.is_none_or(|life| now < made + u64::from(life)),
        "its signature has expired"
    );
    Ok(true)
}

fn expired(created: Timestamp, binding: Option<&Signature>, at: u64) -> bool {
    let life = binding.and_then(|binding| binding.key_expiration_time()?.as_secs());
    life.is_some_and(|life| at > seconds(Some(created)) + u64::from(life))
}

fn seconds(time: Option<Timestamp>) -> u64 {
    time.map_or(0, |time| time.as_secs().into())
}
