//! Sealing secrets for the store, and opening them for an engine. The key is in a file, and never in the store.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use chacha20poly1305::{
    XChaCha20Poly1305, XNonce,
    aead::{Aead, Generate, KeyInit, Payload},
};
use keirin_model::{SealedSecret, Secret, SecretValue, engine::Launch};
use ring::digest::{SHA256, digest};

const NONCE_LENGTH: usize = 24;

pub(crate) struct Vault(pub(crate) PathBuf);

/// 256 bits from the kernel, in base64.
pub(crate) fn random_text() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the kernel gives random numbers");
    base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn fingerprint(bytes: &[u8]) -> String {
    STANDARD.encode(digest(&SHA256, bytes))
}

impl Vault {
    /// The cipher, and the key's id.
    fn key(&self) -> Result<(XChaCha20Poly1305, String), String> {
        let text = fs::read_to_string(&self.0).map_err(|error| {
            format!("cannot read the key to the secrets, {}: {error}; put it back", self.0.display())
        })?;
        let text = Some(text.trim_start_matches('\u{feff}').trim()).filter(|text| text.len() >= 32);
        let key = digest(
            &SHA256,
            text.ok_or_else(|| {
                format!("{} is too short for a key; give it 32 random characters or more", self.0.display())
            })?
            .as_bytes(),
        );
        Ok((
            XChaCha20Poly1305::new_from_slice(key.as_ref()).expect("a digest is as long as a key"),
            fingerprint(key.as_ref())[..12].to_owned(),
        ))
    }

    /// Makes a key if there is none.
    pub(crate) fn ensure_key(&self) -> io::Result<()> {
        if self.0.exists() {
            return Ok(());
        }
        let mut fresh = tempfile::NamedTempFile::new_in(self.0.with_file_name(""))?;
        writeln!(fresh, "{}", random_text())?;
        fresh.as_file().sync_all()?;
        match fresh.persist_noclobber(&self.0) {
            Err(error) if error.error.kind() != io::ErrorKind::AlreadyExists => Err(error.error),
            _ => fs::File::open(self.0.with_file_name(""))?.sync_all(),
        }
    }

    /// The value opens only under the pool, name and owner that it was sealed for.
    pub(crate) fn seal(&self, secret: Secret, value: &str) -> Result<SealedSecret, String> {
        let ((cipher, key_id), nonce) = (self.key()?, XNonce::generate());
        let sealed = cipher
            .encrypt(&nonce, Payload { msg: value.as_bytes(), aad: secret.id().as_bytes() })
            .map_err(|error| error.to_string())?;
        Ok(SealedSecret { secret, key_id, sealed: STANDARD.encode([&nonce[..], &sealed].concat()) })
    }

    fn open(&self, SealedSecret { secret, key_id, sealed }: &SealedSecret) -> Result<String, String> {
        let (cipher, own_id) = self.key()?;
        if own_id != *key_id {
            return Err(format!(
                "secret `{}` was sealed with another key than {}; give each server the same, or set it again",
                secret.name,
                self.0.display()
            ));
        }
        let open = || {
            let bytes = STANDARD.decode(sealed).ok()?;
            let (nonce, msg) = bytes.split_at_checked(NONCE_LENGTH)?;
            String::from_utf8(
                cipher.decrypt(&XNonce::try_from(nonce).ok()?, Payload { msg, aad: secret.id().as_bytes() }).ok()?,
            )
            .ok()
        };
        open().ok_or_else(|| format!("secret `{}` is damaged; set it again", secret.name))
    }

    pub(crate) fn open_all(&self, launch: &mut Launch) -> Result<(), String> {
        for (how, value) in launch.job.spec.secrets.iter().zip(&mut launch.secrets) {
            match value {
                SecretValue::Sealed(sealed) => *value = SecretValue::Open(self.open(sealed)?),
                SecretValue::Missing => return Err(format!("secret `{}` has been deleted; set it again", how.name)),
                SecretValue::Open(_) => {}
            }
        }
        Ok(())
    }
}
