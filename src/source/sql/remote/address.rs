//! Parses a database URL. No error quotes the URL, since a mistyped password can end up in any part of it.

use std::{fmt, net::IpAddr, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::unistd::{Uid, User};
use percent_encoding::percent_decode_str;
use secrecy::SecretString;
use url::{ParseError, Url};

const ENCODING_HINT: &str = "percent-encode any of @ / ? # % in the password";
/// Other clients' parameters, in lowercase and without separators, for what mcpman's own settings determine.
const IGNORED_PARAMETERS: [&str; 10] = [
    "applicationname",
    "channelbinding",
    "characterencoding",
    "charset",
    "clientencoding",
    "connectionlimit",
    "connecttimeout",
    "parsetime",
    "pooltimeout",
    "serverversion",
];

pub struct UrlSyntax {
    /// The first is the `kind` of the source.
    pub schemes: &'static [&'static str],
    pub default_port: u16,
    /// For a URL without a host, as on Debian.
    pub default_socket: &'static str,
}

#[derive(Debug, PartialEq)]
pub enum Endpoint {
    Socket(PathBuf),
    Tcp { host: String, uses_tls: bool },
}

pub struct DatabaseAddress {
    pub endpoint: Endpoint,
    pub port: u16,
    pub user: String,
    pub password: Option<SecretString>,
    pub database: String,
    pub ca_file: Option<PathBuf>,
}

/// The decoded settings of a URL. A missing text is empty.
#[derive(Default)]
struct UrlParts {
    host: String,
    port: Option<u16>,
    user: String,
    password: Option<String>,
    database: String,
    requests_tls: Option<bool>,
    ca_file: Option<PathBuf>,
}

impl DatabaseAddress {
    pub fn parse(text: &str, syntax: &UrlSyntax) -> Result<Self> {
        let UrlParts { host, port, user, password, database, requests_tls, ca_file } = UrlParts::parse(text, syntax)?;
        ensure!(!database.is_empty(), "the URL has no database name; {}", describe_format(syntax));
        let host = if host.is_empty() { syntax.default_socket.into() } else { host };
        let is_loopback =
            host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let endpoint = if host.starts_with('/') {
            Endpoint::Socket(host.into())
        } else {
            ensure!(
                is_loopback || requests_tls != Some(false),
                "a host other than loopback needs TLS; remove sslmode from the URL, or connect through a tunnel"
            );
            Endpoint::Tcp { host, uses_tls: requests_tls.unwrap_or(!is_loopback || ca_file.is_some()) }
        };
        // As in the servers' own clients.
        let user = match user.is_empty() {
            true => User::from_uid(Uid::effective())?.context("the URL has no user name")?.name,
            false => user,
        };
        let (port, password) = (port.unwrap_or(syntax.default_port), password.map(SecretString::from));
        Ok(Self { endpoint, port, user, password, database, ca_file })
    }

    /// Implies TLS, on loopback too.
    pub fn set_ca_file(&mut self, path: PathBuf) {
        self.ca_file = Some(path);
        if let Endpoint::Tcp { uses_tls, .. } = &mut self.endpoint {
            *uses_tls = true;
        }
    }
}

/// Omits the password.
impl fmt::Display for DatabaseAddress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, database, port, .. } = self;
        match &self.endpoint {
            Endpoint::Socket(path) => write!(formatter, "{database} at {} as {user}", path.display()),
            Endpoint::Tcp { host, uses_tls } => {
                write!(formatter, "{database} at {host}:{port}{} as {user}", if *uses_tls { " (TLS)" } else { "" })
            }
        }
    }
}

fn describe_format(syntax: &UrlSyntax) -> String {
    format!("expected a URL such as {}://USER:PASSWORD@HOST/DATABASE; {ENCODING_HINT}", syntax.schemes[0])
}

impl UrlParts {
    fn parse(text: &str, syntax: &UrlSyntax) -> Result<Self> {
        let text = text.trim().trim_start_matches("jdbc:");
        let (url, has_host) = match (Url::parse(text), text.rsplit_once('@')) {
            // The parser takes no user name without a host.
            (Err(ParseError::EmptyHost), Some((start, end))) => (Url::parse(&format!("{start}@host{end}")), false),
            (url, _) => (url, true),
        };
        let is_well_formed = |url: &Url| {
            // SQLAlchemy appends its driver, as in `postgresql+psycopg`.
            let scheme = url.scheme().split('+').next().unwrap_or_default();
            let has_misplaced_userinfo = url.path().contains('@') || url.query().unwrap_or_default().contains('@');
            syntax.schemes.contains(&scheme)
                && url.has_authority()
                && url.fragment().is_none()
                && !has_misplaced_userinfo
        };
        let url = url.ok().filter(is_well_formed).with_context(|| describe_format(syntax))?;
        let mut parts = Self {
            host: decode_part(url.host_str().filter(|_| has_host).unwrap_or_default().trim_matches(['[', ']']))?,
            port: url.port(),
            user: decode_part(url.username())?,
            password: url.password().map(decode_part).transpose()?,
            database: decode_part(url.path().trim_matches('/'))?,
            ..Self::default()
        };
        // `query_pairs` would turn a `+` in a password into a space.
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            parts.apply_parameter(&name.to_lowercase().replace(['-', '_'], ""), decode_part(value)?)?;
        }
        Ok(parts)
    }

    fn apply_parameter(&mut self, name: &str, value: String) -> Result<()> {
        match (name, &*value) {
            ("host", _) => self.host = value,
            ("socket" | "unixsocket" | "socketpath", _) => {
                ensure!(value.starts_with('/'), "the URL's socket must be an absolute path");
                self.host = value;
            }
            ("port", _) => self.port = Some(value.parse().ok().context("the URL's port is not a number up to 65535")?),
            ("user", _) => self.user = value,
            ("password", _) => self.password = Some(value),
            ("dbname", _) => self.database = value,
            ("sslmode" | "ssl" | "tls" | "usessl", _) => {
                self.requests_tls = parse_ssl_mode(&value)?.or(self.requests_tls)
            }
            // A verified certificate gives the protection that channel binding is for.
            ("sslrootcert", "system") | ("sslaccept", "strict") | ("channelbinding", "require") => {
                self.requests_tls = Some(true)
            }
            ("sslrootcert" | "sslca", _) => self.ca_file = Some(value.into()),
            // Prisma writes this default into every URL.
            ("schema", "public") => {}
            _ if IGNORED_PARAMETERS.contains(&name) => {}
            _ => bail!(
                "the URL has an unsupported parameter; expected host, socket, port, user, password, dbname, sslmode or \
                 sslrootcert"
            ),
        }
        Ok(())
    }
}

fn decode_part(part: &str) -> Result<String> {
    let text = percent_decode_str(part).decode_utf8().ok().filter(|text| !text.contains('\0'));
    text.map(String::from).ok_or_else(|| anyhow!("the URL has an invalid percent escape; {ENCODING_HINT}"))
}

/// Returns whether the mode requires TLS, or `None` if it leaves that open. TLS is always verified.
fn parse_ssl_mode(mode: &str) -> Result<Option<bool>> {
    Ok(match &*mode.to_lowercase().replace('_', "-") {
        "disable" | "disabled" | "false" | "0" => Some(false),
        "allow" | "prefer" | "preferred" => None,
        "require" | "required" | "verify-ca" | "verify-full" | "verify-identity" | "true" | "1" => Some(true),
        _ => bail!("the URL has an unknown sslmode; expected disable, prefer or verify-full"),
    })
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    const SYNTAX: UrlSyntax =
        UrlSyntax { schemes: &["postgres", "postgresql"], default_port: 5432, default_socket: "/run/postgresql" };

    #[test]
    fn tls_is_optional_only_on_loopback_and_sockets() {
        let create_tcp = |host: &str, uses_tls| Some(Endpoint::Tcp { host: host.into(), uses_tls });
        for (rest, expected) in [
            ("localhost/d", create_tcp("localhost", false)),
            ("[::1]:6000/d?sslmode=prefer", create_tcp("::1", false)),
            ("127.0.0.1/d?sslmode=require", create_tcp("127.0.0.1", true)),
            ("127.0.0.1/d?sslrootcert=/ca.pem", create_tcp("127.0.0.1", true)),
            ("db.example.com/d?sslmode=prefer", create_tcp("db.example.com", true)),
            ("localhost.example.com/d?sslmode=disable", None),
            ("/d?host=/run/postgresql", Some(Endpoint::Socket("/run/postgresql".into()))),
            ("%2Frun%2Fpostgresql/d", Some(Endpoint::Socket("/run/postgresql".into()))),
            ("localhost/d?host=db.example.com", create_tcp("db.example.com", true)),
            ("localhost/d?host=db.example.com&ssl=false", None),
        ] {
            let address = DatabaseAddress::parse(&format!("postgres://u@{rest}"), &SYNTAX);
            assert_eq!(address.ok().map(|address| address.endpoint), expected, "{rest}");
        }
    }

    #[test]
    fn the_urls_of_other_clients_are_accepted_unless_a_parameter_would_change_results() {
        let describe =
            |url| DatabaseAddress::parse(url, &SYNTAX).ok().map(|address| (address.to_string(), address.port));
        let (socket, plain, tls) =
            ("d at /run/postgresql as u", "d at localhost:5432 as u", "d at localhost:5432 (TLS) as u");
        for (url, expected) in [
            ("postgres://u@/d", Some((socket, 5432))),
            ("postgres://u:p@:5433/d?host=/run/postgresql", Some((socket, 5433))),
            ("postgresql:///?dbname=d&user=u&port=5433", Some((socket, 5433))),
            (" postgresql+psycopg://u:p@localhost/d/ ", Some((plain, 5432))),
            ("postgresql://u:p@localhost/d?schema=public&serverVersion=16&charset=utf8&", Some((plain, 5432))),
            ("postgresql://u:p@localhost/d?sslmode=require&channel_binding=require", Some((tls, 5432))),
            ("postgresql://u:p@localhost/d?sslrootcert=system&sslmode=prefer", Some((tls, 5432))),
            ("jdbc:postgresql://localhost/d?user=u&ssl=true", Some((tls, 5432))),
            ("postgresql://u:p@localhost/d?schema=sales", None),
            ("postgresql://u:p@localhost/d?sslcert=/client.pem", None),
            ("postgresql://u:p@localhost", None),
            ("postgres:s3cret", None),
        ] {
            assert_eq!(describe(url), expected.map(|(text, port)| (text.into(), port)), "{url}");
        }
        let address = DatabaseAddress::parse("postgres:///d?password=a+b%26", &SYNTAX).unwrap();
        assert_eq!(address.password.unwrap().expose_secret(), "a+b&");
        assert_eq!(address.user, User::from_uid(Uid::effective()).unwrap().unwrap().name);
    }

    #[test]
    fn a_password_is_decoded_or_rejected_but_never_shown() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let parts = ["s3cret", "@", "/", "?", "#", ":", "12", "=", "%2F", " "];
            let password: String = (0..4).map(|_| parts[random.usize(..parts.len())]).collect();
            let shown = match DatabaseAddress::parse(&format!("postgres://u:{password}@localhost/d"), &SYNTAX) {
                Ok(address) => {
                    assert_eq!(address.password.as_ref().unwrap().expose_secret(), password.replace("%2F", "/"));
                    address.to_string()
                }
                Err(error) => format!("{error:#}"),
            };
            assert!(!shown.contains("s3cret"), "{password}: {shown}");
        }
    }
}
