//! Why a request produced no complete response.

use std::io::ErrorKind;

use rustls::CertificateError;
use ureq::{Error as Cause, Timeout};

use crate::config::limits::{ByteLimit, PositiveDuration};

pub enum UpstreamError {
    Unreachable(Cause),
    UntrustedCertificate(Cause),
    CaUsedAsServerCertificate,
    TlsHandshake(Cause),
    ResponseTimeout,
    BodyTimeout,
    ConnectionClosed(Cause),
    InvalidResponse(Cause),
    ResponseTooLarge,
    MemoryExhausted,
}

impl UpstreamError {
    /// For an error before the response's head arrived.
    pub(super) fn from_request_error(cause: Cause) -> Self {
        let tls_error = match &cause {
            Cause::Rustls(error) => Some(error),
            Cause::Io(error) => error.get_ref().and_then(|inner| inner.downcast_ref()),
            _ => None,
        };
        match (&cause, tls_error) {
            (_, Some(rustls::Error::InvalidCertificate(error))) if is_ca_used_as_server(error) => {
                Self::CaUsedAsServerCertificate
            }
            (_, Some(rustls::Error::InvalidCertificate(_))) => Self::UntrustedCertificate(cause),
            (_, Some(_)) => Self::TlsHandshake(cause),
            (Cause::HostNotFound | Cause::Timeout(Timeout::Connect | Timeout::Resolve), _) => Self::Unreachable(cause),
            (Cause::Io(error), _) if error.kind() == ErrorKind::NotConnected => Self::Unreachable(cause),
            (Cause::Timeout(_), _) => Self::ResponseTimeout,
            _ => Self::from_body_error(cause),
        }
    }

    pub(super) fn from_body_error(cause: Cause) -> Self {
        match cause {
            Cause::Timeout(_) => Self::BodyTimeout,
            Cause::Io(_) => Self::ConnectionClosed(cause),
            _ => Self::InvalidResponse(cause),
        }
    }

    /// Omits the cause, which may name internal addresses.
    pub fn describe_for_model(&self, timeout: PositiveDuration, max_size: ByteLimit) -> String {
        match self {
            Self::Unreachable(_) => "The upstream cannot be reached, so nothing was sent. Try again later.".into(),
            Self::UntrustedCertificate(_) | Self::CaUsedAsServerCertificate => "The upstream's TLS certificate is not trusted, so nothing was sent. The server's operator must fix this.".into(),
            Self::TlsHandshake(_) => "The TLS connection to the upstream failed. The server's operator must fix this.".into(),
            Self::ResponseTimeout => format!("The upstream did not respond within {timeout}, so the call timed out."),
            Self::BodyTimeout => format!("The upstream's response did not finish within {timeout}, so the call timed out."),
            Self::ConnectionClosed(_) => "The upstream closed the connection before its response was complete.".into(),
            Self::InvalidResponse(_) => "The upstream's response is not valid HTTP, or cannot be decompressed.".into(),
            Self::ResponseTooLarge => format!("The upstream's response is too large: the limit is {max_size}. Request less data, such as a smaller page."),
            Self::MemoryExhausted => format!("No memory for the upstream's response became available within {timeout} (limits.memory). Retry later."),
        }
    }

    pub fn describe_for_operator(&self, timeout: PositiveDuration, max_size: ByteLimit) -> String {
        match self {
            Self::Unreachable(cause) => format!("it cannot be reached ({cause})"),
            Self::UntrustedCertificate(cause) => format!(
                "its TLS certificate is not trusted ({cause}); renew it, or name its CA in ca_file or SSL_CERT_FILE"
            ),
            Self::CaUsedAsServerCertificate => "its TLS certificate is marked as a CA, which a server's must not be; \
                create it again with `openssl req -x509 -addext basicConstraints=critical,CA:FALSE \
                -addext subjectAltName=DNS:HOST`, and name the new one in ca_file"
                .into(),
            Self::TlsHandshake(cause) => format!("the TLS connection failed ({cause})"),
            Self::ResponseTimeout | Self::BodyTimeout => format!("its response did not finish within {timeout}"),
            Self::ConnectionClosed(cause) | Self::InvalidResponse(cause) => {
                format!("its response is invalid ({cause})")
            }
            Self::ResponseTooLarge | Self::MemoryExhausted => format!("its response is larger than {max_size}"),
        }
    }

    /// Whether the operator's description says more than the model's.
    pub fn has_cause(&self) -> bool {
        !matches!(self, Self::ResponseTimeout | Self::BodyTimeout | Self::ResponseTooLarge | Self::MemoryExhausted)
    }
}

/// `openssl req -x509` marks its certificates as CAs by default, and rustls accepts no CA as a server's certificate.
fn is_ca_used_as_server(error: &CertificateError) -> bool {
    matches!(error, CertificateError::Other(other) if other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity))
}
