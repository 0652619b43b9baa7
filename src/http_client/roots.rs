//! The certificates that TLS connections trust.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use rustls::pki_types::{CertificateDer, pem::PemObject};

pub fn read_ca_file(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let roots = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let roots = roots.map_err(|error| anyhow!("cannot read ca_file {}: {error}", path.display()))?;
    ensure!(!roots.is_empty(), "ca_file {} contains no PEM certificate", path.display());
    Ok(roots)
}

pub fn load_system_roots() -> Vec<CertificateDer<'static>> {
    let system = rustls_native_certs::load_native_certs();
    system.errors.iter().for_each(|error| log::warn!("cannot load a system certificate: {error}"));
    system.certs
}
