//! Whether a connection has TLS, and the certificates on both sides.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme, SupportedProtocolVersion,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::{Parameters, in_home};

/// The value of `sslrootcert` that stands for the system's authorities.
const SYSTEM: &str = "system";

pub(super) struct Tls {
    /// The ways to connect over TCP, in the order in which they are tried.
    pub(super) modes: &'static [SslMode],
    pub(super) connector: MakeRustlsConnect,
}

impl Tls {
    /// It is required by default, unless all hosts are this machine and no certificate is named.
    ///
    /// Where it is required, the certificate and its name are always checked, which is stricter than libpq.
    pub(super) fn take_from(parameters: &mut Parameters, is_all_local: bool) -> Result<Self, String> {
        let [root, revoked, cert, key] = ["sslrootcert", "sslcrl", "sslcert", "sslkey"].map(|key| parameters.take(key));
        let is_asked_for = parameters.take("requiressl").as_deref() == Some("1") || root.is_some() || cert.is_some();
        let modes: &[_] = match parameters.take("sslmode").map(|mode| mode.to_lowercase()).as_deref() {
            None if is_all_local && !is_asked_for => &[SslMode::Disable],
            None | Some("require" | "verify-ca" | "verify-full") => &[SslMode::Require],
            Some("disable") => &[SslMode::Disable],
            Some("allow") => &[SslMode::Disable, SslMode::Require],
            Some("prefer") => &[SslMode::Require, SslMode::Disable],
            Some(_) => {
                return Err("`sslmode` is one of disable, allow, prefer, require, verify-ca and verify-full".to_owned());
            }
        };
        #[expect(deprecated, reason = "ring is small and quick to build, though it has no post-quantum key exchange")]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier = if modes == [SslMode::Require] {
            strict_verifier(root, revoked, provider.clone())?
        } else if root.as_deref() == Some(SYSTEM) {
            return Err("`sslrootcert=system` would check nothing with this `sslmode`; use verify-full".to_owned());
        } else {
            Arc::new(AnyCertificate(provider.signature_verification_algorithms))
        };
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&take_versions(parameters)?)
            .map_err(|_| "the `ssl_*_protocol_version` leave neither TLSv1.2 nor TLSv1.3".to_owned())?
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        let mut config = match named_or_usual(cert, "postgresql.crt").filter(|_| modes != [SslMode::Disable]) {
            Some(cert) => builder.with_client_cert_resolver(Arc::new(identity(&cert, key, &provider)?)),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = parameters.take("sslsni").as_deref() != Some("0");
        Ok(Self { modes, connector: MakeRustlsConnect::new(config) })
    }
}

/// The file that a parameter names, or else the one that libpq looks for, if it is there.
fn named_or_usual(named: Option<String>, usual: &str) -> Option<PathBuf> {
    named.map(PathBuf::from).or_else(|| in_home(&format!(".postgresql/{usual}")).filter(|path| path.exists()))
}

fn read_all<T: PemObject>(parameter: &str, path: &Path) -> Result<Vec<T>, String> {
    let items: Result<Vec<_>, _> = T::pem_file_iter(path).and_then(Iterator::collect);
    match items {
        Ok(items) if items.is_empty() => Err(format!("the `{parameter}` {} has none in PEM", path.display())),
        items => items.map_err(|error| format!("cannot read the `{parameter}` {}: {error}", path.display())),
    }
}

fn strict_verifier(
    root: Option<String>,
    revoked: Option<String>,
    provider: Arc<CryptoProvider>,
) -> Result<Arc<dyn ServerCertVerifier>, String> {
    let mut roots = RootCertStore::empty();
    if root.as_deref().is_none_or(|root| root == SYSTEM) {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    if root.as_deref() != Some(SYSTEM)
        && let Some(path) = named_or_usual(root, "root.crt")
    {
        roots.add_parsable_certificates(read_all("sslrootcert", &path)?);
    }
    let revoked = named_or_usual(revoked, "root.crl").map(|path| read_all("sslcrl", &path)).transpose()?;
    match WebPkiServerVerifier::builder_with_provider(roots.into(), provider)
        .with_crls(revoked.unwrap_or_default())
        .build()
    {
        Ok(verifier) => Ok(verifier),
        Err(error) => Err(format!("no certificate can be checked: {error}; name its authority in `sslrootcert`")),
    }
}

/// The certificate is passed on unread. Rustls reads none of version 1, which is what `openssl x509 -req` makes.
fn identity(cert: &Path, key: Option<String>, provider: &CryptoProvider) -> Result<SingleCertAndKey, String> {
    let path = named_or_usual(key, "postgresql.key").ok_or("the `sslcert` has no key; name it in `sslkey`")?;
    let unusable = |error: &dyn std::fmt::Display| {
        format!("cannot use the `sslkey` {}: {error}; it must be in PEM, with no passphrase", path.display())
    };
    let key = PrivateKeyDer::from_pem_file(&path).map_err(|error| unusable(&error))?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| unusable(&error))?;
    Ok(CertifiedKey::new(read_all("sslcert", cert)?, key).into())
}

fn take_versions(parameters: &mut Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let mut minor = |key: &str, otherwise| {
        let Some(value) = parameters.take(key) else { return Ok(otherwise) };
        let known =
            ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"].iter().position(|name| name.eq_ignore_ascii_case(&value));
        known.ok_or_else(|| format!("`{key}` is TLSv1.2 or TLSv1.3"))
    };
    let allowed = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    let versions = [(2, &TLS12), (3, &TLS13)].into_iter().filter(|(minor, _)| allowed.contains(minor));
    Ok(versions.map(|(_, version)| version).collect())
}

/// For `prefer` and `allow`. A check would keep out nobody there, since an impostor can just say that it has no TLS.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, cert, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, cert, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
