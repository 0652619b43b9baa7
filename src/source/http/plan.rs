//! The HTTP request that a declaration describes: its method, its URL and where each param goes.

use http::{HeaderValue, Method};
use serde_json::Value;

use crate::config::param::{Location, Param, Style};

/// The `as` of a param that is the whole body rather than a field of it.
pub const WHOLE_BODY: &str = ".";
/// WordPress takes these as a new route, method or format, and many frameworks honour some of them.
pub const METHOD_OVERRIDE_NAMES: [&str; 5] = ["rest_route", "_method", "_envelope", "_jsonp", "x-http-method-override"];

pub struct RequestPlan {
    pub method: Method,
    /// Goes between the source's URL and the path.
    pub path_prefix: &'static str,
    pub path: Vec<PathPart>,
    /// What followed a `?` in `path`, percent-encoded.
    pub fixed_query: String,
    pub bindings: Vec<Binding>,
    pub body: Option<BodyFormat>,
    /// `None` if JSON is expected.
    pub accept: Option<HeaderValue>,
    pub sends_credential: bool,
    /// The upstream merges path, query and body params into one namespace.
    pub has_merged_params: bool,
}

pub enum PathPart {
    /// Percent-encoded.
    Literal(String),
    /// An index into `bindings`.
    Binding(usize),
}

pub struct Binding {
    pub param: Param,
    pub location: Location,
    pub style: Style,
    pub explode: bool,
    /// Whether a path value may contain a slash, which is then percent-encoded.
    pub allows_slash: bool,
    /// Returns a replacement for a value that the upstream would reject as given.
    pub normalize_value: Option<fn(&Value) -> Option<Value>>,
}

pub enum BodyFormat {
    Json {
        content_type: HeaderValue,
    },
    Form,
    Multipart,
    /// One param is the body, as text or as a file. `None` takes the content type from the file's name.
    Raw {
        content_type: Option<HeaderValue>,
    },
}

impl RequestPlan {
    pub fn iter_fixed_query_names(&self) -> impl Iterator<Item = &str> {
        self.fixed_query.split('&').filter_map(|pair| pair.split('=').next())
    }
}

/// Returns the key under which PHP stores a query or form value: `a.b`, ` a_b` and `a_b[]` are all `a_b`.
pub fn normalize_php_key(name: &str) -> String {
    name.trim_start().split('[').next().unwrap_or_default().replace(['.', ' '], "_").to_lowercase()
}
