//! Builds the request for one call. An argument stays a value: it can never add a segment, a param or a header.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, header};
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;
use serde_json::Value;

use super::{
    multipart::{FileArgument, MultipartWriter},
    plan::{Binding, BodyFormat, METHOD_OVERRIDE_NAMES, PathPart, RequestPlan, WHOLE_BODY, normalize_php_key},
    style,
};
use crate::{
    catalog::Error,
    config::{
        credential::{Credential, CredentialLocation, url_encode},
        param::{Location, Style},
    },
    http_client::{HttpRequest, MAX_REQUEST_LINE_BYTES},
    protocol::Object,
};

/// Leaves space for the method and the HTTP version.
const MAX_URL_BYTES: usize = MAX_REQUEST_LINE_BYTES - 256;
const MAX_HEADER_VALUE_BYTES: usize = MAX_URL_BYTES / 2;

pub struct RequestBuilder<'a> {
    pub base_url: &'a str,
    pub plan: &'a RequestPlan,
    pub arguments: &'a Object,
    /// The one to send.
    pub credential: Option<&'a Credential>,
    /// The source's own, whose field names no argument may take even if it is not sent.
    pub source_credential: Option<&'a Credential>,
    /// The source's `headers`.
    pub fixed_headers: &'a HeaderMap,
}

impl RequestBuilder<'_> {
    pub fn build_request(&self) -> Result<HttpRequest, Error> {
        let plan = self.plan;
        let mut query = self.encode_form(Location::Query)?;
        query.extend((!plan.fixed_query.is_empty()).then(|| plan.fixed_query.clone()));
        let mut headers = self.build_headers()?;
        for location in self.credential.into_iter().flat_map(Credential::iter_locations) {
            match location {
                CredentialLocation::Header(name, value) => _ = headers.insert(name, value.clone()),
                CredentialLocation::Query(name, key) => {
                    query.push(format!("{}={}", url_encode(name), url_encode(key.expose_secret())))
                }
                CredentialLocation::Form(..) => {}
            }
        }
        let body = match &plan.body {
            Some(format) => {
                let (content_type, body) = self.encode_body(format)?;
                headers.insert(header::CONTENT_TYPE, content_type);
                Some(body)
            }
            // Some servers reject a POST without Content-Length.
            None => matches!(plan.method, Method::POST | Method::PUT | Method::PATCH).then(Vec::new),
        };
        let request = Request::builder().method(&plan.method).uri(self.build_url(&query)?).body(body);
        let mut request = request.map_err(|_| Error::bad_arguments("The arguments do not make a valid URL."))?;
        *request.headers_mut() = headers;
        Ok(request)
    }

    fn iter_values(&self, location: Location) -> impl Iterator<Item = (&Binding, Cow<'_, Value>)> {
        let bindings = self.plan.bindings.iter().filter(move |binding| binding.location == location);
        bindings.filter_map(|binding| {
            let value = binding.param.get_value(self.arguments)?;
            let normalized = binding.normalize_value.and_then(|normalize| normalize(value));
            Some((binding, normalized.map_or(Cow::Borrowed(value), Cow::Owned)))
        })
    }

    fn iter_form_credentials(&self) -> impl Iterator<Item = (&str, &str)> {
        self.credential.into_iter().flat_map(Credential::iter_locations).filter_map(|location| match location {
            CredentialLocation::Form(name, key) => Some((name.as_str(), key.expose_secret())),
            _ => None,
        })
    }

    fn build_headers(&self) -> Result<HeaderMap, Error> {
        let mut headers = self.fixed_headers.clone();
        match &self.plan.accept {
            Some(accept) => _ = headers.insert(header::ACCEPT, accept.clone()),
            None => _ = headers.entry(header::ACCEPT).or_insert(HeaderValue::from_static("application/json")),
        }
        for (binding, value) in self.iter_values(Location::Header).filter(|(_, value)| !value.is_null()) {
            let text = style::encode_inline(binding, &value);
            let rule = match HeaderValue::try_from(&text) {
                _ if text.len() > MAX_HEADER_VALUE_BYTES => &format!("be at most {MAX_HEADER_VALUE_BYTES} bytes long"),
                Ok(value) if text.is_ascii() => {
                    let name = HeaderName::try_from(binding.param.get_upstream_name()).map_err(Error::other)?;
                    if headers.insert(name, value.clone()).is_none_or(|fixed| fixed == value) {
                        continue;
                    }
                    "be omitted, since the source's `headers` set it"
                }
                _ if !text.is_ascii() => "contain only ASCII characters",
                _ => "contain no line break or control character",
            };
            return Err(reject_argument(binding, &format!("goes in a header, so it must {rule}")));
        }
        Ok(headers)
    }

    fn build_url(&self, query: &[String]) -> Result<String, Error> {
        let mut url = String::with_capacity(self.base_url.len() + 64);
        url.extend([self.base_url, self.plan.path_prefix]);
        for part in &self.plan.path {
            match part {
                PathPart::Literal(literal) => url.push_str(literal),
                PathPart::Binding(index) => url.push_str(&self.encode_path_value(&self.plan.bindings[*index])?),
            }
        }
        for (index, pair) in query.iter().enumerate() {
            url.push(if index == 0 && !self.plan.path_prefix.contains('?') { '?' } else { '&' });
            url.push_str(pair);
        }
        if url.len() > MAX_URL_BYTES {
            return Err(Error::bad_arguments("Invalid arguments: together they are too long for a URL. Shorten them."));
        }
        Ok(url)
    }

    fn encode_path_value(&self, binding: &Binding) -> Result<String, Error> {
        let encoded = style::encode_inline(binding, binding.param.get_value(self.arguments).unwrap_or(&Value::Null));
        // Many servers decode %2F before they resolve dot segments. Java's also drop what follows a semicolon.
        let decoded = percent_decode_str(&encoded).decode_utf8_lossy();
        let is_dot_segment = |segment: &str| matches!(segment.split(';').next(), Some("." | ".."));
        if decoded.trim_matches('/').is_empty() || decoded.split(['/', '\\']).any(is_dot_segment) {
            return Err(reject_argument(binding, "would change the route: it may not be empty, . or .."));
        }
        if !binding.allows_slash && decoded.contains(['/', '\\']) {
            return Err(reject_argument(binding, "would change the route: it may not contain a slash"));
        }
        Ok(encoded)
    }

    /// Returns the content type and the body.
    fn encode_body(&self, format: &BodyFormat) -> Result<(HeaderValue, Vec<u8>), Error> {
        match format {
            BodyFormat::Json { content_type } => Ok((content_type.clone(), self.encode_json_body()?)),
            BodyFormat::Form => {
                let content_type = HeaderValue::from_static("application/x-www-form-urlencoded");
                let mut pairs = self.encode_form(Location::Body)?;
                let encode_pair = |(name, key)| format!("{}={}", url_encode(name), url_encode(key));
                pairs.extend(self.iter_form_credentials().map(encode_pair));
                Ok((content_type, pairs.join("&").into_bytes()))
            }
            BodyFormat::Multipart => self.encode_multipart(),
            BodyFormat::Raw { content_type } => self.encode_raw_body(content_type.as_ref()),
        }
    }

    fn encode_json_body(&self) -> Result<Vec<u8>, Error> {
        let values: Vec<_> = self.iter_values(Location::Body).collect();
        let mut fields = IndexMap::new();
        for (binding, value) in &values {
            if binding.param.get_upstream_name() != WHOLE_BODY {
                fields.insert(binding.param.get_upstream_name(), &**value);
                continue;
            }
            let has_other_fields =
                self.plan.bindings.iter().filter(|other| other.location == Location::Body).count() > 1;
            if self.plan.has_merged_params || has_other_fields {
                self.check_object_keys(binding, value)?;
            }
            match value.as_object() {
                Some(members) => fields.extend(members.iter().map(|(name, member)| (name.as_str(), member))),
                None => return Ok(value.to_string().into()),
            }
        }
        Ok(serde_json::to_vec(&fields)?)
    }

    fn encode_form(&self, location: Location) -> Result<Vec<String>, Error> {
        let mut pairs = Vec::new();
        for (binding, value) in self.iter_values(location) {
            pairs.extend(self.encode_pairs(binding, &value)?);
        }
        Ok(pairs)
    }

    fn encode_pairs(&self, binding: &Binding, value: &Value) -> Result<Vec<String>, Error> {
        if binding.explode && !matches!(binding.style, Style::DeepObject | Style::Json) {
            // The keys of an exploded object become params of their own.
            self.check_object_keys(binding, value)?;
            let is_field = binding.location == Location::Body && binding.param.get_upstream_name() != WHOLE_BODY;
            if is_field && style::is_empty_container(value) {
                return Err(reject_argument(binding, "may not be empty, which this form cannot express; omit it"));
            }
        }
        Ok(style::encode_pairs(binding, value))
    }

    fn encode_multipart(&self) -> Result<(HeaderValue, Vec<u8>), Error> {
        let mut writer = MultipartWriter::new();
        self.iter_form_credentials().for_each(|(name, key)| writer.write_field(name, key, false));
        for (binding, value) in self.iter_values(Location::Body) {
            if binding.param.options.file {
                for file in value.as_array().map_or(std::slice::from_ref(&*value), Vec::as_slice) {
                    writer.write_file(binding.param.get_upstream_name(), &decode_file(binding, file)?);
                }
                continue;
            }
            // A field has the same name and text as in a form.
            let is_json = binding.style == Style::Json && !value.is_string();
            for pair in self.encode_pairs(binding, &value)? {
                url::form_urlencoded::parse(pair.as_bytes())
                    .for_each(|(name, text)| writer.write_field(&name, &text, is_json));
            }
        }
        Ok(writer.finish())
    }

    fn encode_raw_body(&self, content_type: Option<&HeaderValue>) -> Result<(HeaderValue, Vec<u8>), Error> {
        let (guessed_type, bytes) = match self.iter_values(Location::Body).next() {
            Some((binding, value)) if binding.param.options.file => {
                let file = decode_file(binding, &value)?;
                (file.guess_media_type(), file.bytes)
            }
            text => (
                "text/plain",
                text.map(|(_, value)| style::format_scalar(&value).as_bytes().into()).unwrap_or_default(),
            ),
        };
        Ok((content_type.cloned().unwrap_or(HeaderValue::from_static(guessed_type)), bytes))
    }

    /// Rejects a key of `value` that the upstream would take for another param.
    fn check_object_keys(&self, binding: &Binding, value: &Value) -> Result<(), Error> {
        let (Some(object), plan) = (value.as_object(), self.plan) else { return Ok(()) };
        let shares_namespace = |other: &&Binding| {
            (plan.has_merged_params || other.location == binding.location) && other.param.name != binding.param.name
        };
        let other_names = plan.bindings.iter().filter(shares_namespace).map(|other| other.param.get_upstream_name());
        let credential_locations = self.source_credential.into_iter().flat_map(Credential::iter_locations);
        let credential_names = credential_locations
            .filter_map(|used| used.get_field_name(Location::Query).or(used.get_field_name(Location::Body)));
        let reserved = other_names.chain(plan.iter_fixed_query_names()).chain(credential_names);
        let reserved: Vec<_> = reserved.chain(METHOD_OVERRIDE_NAMES).map(normalize_php_key).collect();
        let is_declared = |key: &str| !plan.has_merged_params && binding.param.schema["properties"].get(key).is_some();
        match object.keys().find(|key| !is_declared(key) && reserved.contains(&normalize_php_key(key))) {
            Some(key) => {
                Err(reject_argument(binding, &format!("may not have the key {key:?}, which would set another param")))
            }
            None => Ok(()),
        }
    }
}

fn decode_file<'a>(binding: &Binding, value: &'a Value) -> Result<FileArgument<'a>, Error> {
    FileArgument::decode(value).map_err(|rule| reject_argument(binding, rule))
}

fn reject_argument(binding: &Binding, rule: &str) -> Error {
    Error::bad_arguments(format!("Invalid arguments: `{}` {rule}.", binding.param.name))
}
