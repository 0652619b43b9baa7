//! Validates a declaration's HTTP keys, and turns them into a [`RequestPlan`].

use std::collections::HashMap;

use anyhow::Result;
use http::{HeaderName, HeaderValue, Method};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::plan::{Binding, BodyFormat, PathPart, RequestPlan, WHOLE_BODY};
use crate::config::{
    SourceLocation, SourceSnippet,
    credential::Credential,
    param::{Location, Param, Style},
};

/// Characters that an owner may type in `path`, but that a URL cannot contain.
const INVALID_IN_URLS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`').add(b'\\').add(b'}');
/// They determine where a request goes or how it is framed.
const RESERVED_HEADERS: [&str; 10] = [
    "accept",
    "accept-encoding",
    "connection",
    "content-length",
    "content-type",
    "expect",
    "host",
    "te",
    "transfer-encoding",
    "upgrade",
];

pub struct RequestKeys<'a> {
    pub method: Option<&'a SourceSnippet>,
    pub path: &'a SourceSnippet,
    pub body: Option<&'a SourceSnippet>,
    pub accept: Option<&'a SourceSnippet>,
    pub sends_credential: bool,
}

pub fn is_reserved_header(name: &HeaderName) -> bool {
    RESERVED_HEADERS.contains(&name.as_str())
}

pub fn plan_request(keys: &RequestKeys, params: &[Param], credential: Option<&Credential>) -> Result<RequestPlan> {
    let method =
        parse_key(keys.method, parse_method, "`method` must be GET, HEAD, POST, PUT, PATCH, DELETE or OPTIONS")?;
    let method = method.unwrap_or(Method::GET);
    let SourceSnippet { text, source_location: location } = keys.path;
    let (path, fixed_query) = text.split_once('?').unwrap_or((text, ""));
    if path.contains("://") || path.contains("${") || text.contains('#') || fixed_query.contains('{') {
        let message = "`path` continues the source's url, as in \"items/{id}\"; query values go in `params`";
        return Err(location.error(message));
    }

    let (mut bindings, mut names_by_target) = (Vec::new(), HashMap::new());
    for param in params {
        let binding = bind_param(param, path, &method, params, credential).map_err(|reason| param.error(reason))?;
        let upstream_name = param.get_upstream_name();
        if let Some(other) = names_by_target.insert((binding.location, upstream_name), &param.name) {
            return Err(param.error(format!("it and `{other}` both map to the upstream parameter `{upstream_name}`")));
        }
        bindings.push(binding);
    }
    let body_param_count = bindings.iter().filter(|binding| binding.location == Location::Body).count();
    let excludes_other_fields =
        |binding: &Binding| binding.param.get_upstream_name() == WHOLE_BODY && binding.param.schema["type"] != "object";
    if body_param_count > 1 && bindings.iter().any(excludes_other_fields) {
        let message = "a param with `as = \".\"` is the whole body, so no other can go there unless it is an object";
        return Err(location.error(message));
    }

    let body_message = "`body` must be \"json\", \"form\", \"multipart\" or a media type";
    let body = parse_key(keys.body, parse_body_format, body_message)?;
    let body = body.or_else(|| parse_body_format("json").filter(|_| body_param_count > 0));
    // Text or a file is sent as it is, where JSON lines are expected.
    let is_verbatim = |binding: &Binding| {
        binding.param.get_upstream_name() == WHOLE_BODY
            && (binding.param.options.file || binding.param.schema["type"] == "string")
    };
    let body = body.map(|format| match format {
        BodyFormat::Json { content_type }
            if content_type.as_bytes().ends_with(b"ndjson") && bindings.iter().any(is_verbatim) =>
        {
            BodyFormat::Raw { content_type: Some(content_type) }
        }
        format => format,
    });
    check_body_params(body.as_ref(), &bindings, location)?;
    let parse_accept = |accept: &str| HeaderValue::try_from(accept).ok().filter(|_| accept.contains('/'));
    Ok(RequestPlan {
        path_prefix: if path.is_empty() { "" } else { "/" },
        path: parse_path(path.trim_start_matches('/'), &bindings).map_err(|reason| location.error(reason))?,
        fixed_query: utf8_percent_encode(fixed_query, INVALID_IN_URLS).to_string(),
        body,
        accept: parse_key(keys.accept, parse_accept, "`accept` must be a media type, such as \"text/html\"")?,
        sends_credential: keys.sends_credential,
        has_merged_params: false,
        bindings,
        method,
    })
}

fn parse_key<T>(key: Option<&SourceSnippet>, parse: fn(&str) -> Option<T>, error_message: &str) -> Result<Option<T>> {
    key.map(|key| parse(&key.text).ok_or_else(|| key.source_location.error(error_message))).transpose()
}

fn parse_method(name: &str) -> Option<Method> {
    let methods =
        [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::OPTIONS];
    methods.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(name))
}

fn parse_body_format(name: &str) -> Option<BodyFormat> {
    let essence = name.split(';').next().unwrap_or_default().trim();
    match essence {
        "json" => parse_body_format("application/json"),
        "form" | "application/x-www-form-urlencoded" => Some(BodyFormat::Form),
        "multipart" | "multipart/form-data" => Some(BodyFormat::Multipart),
        _ if !essence.contains('/') => None,
        _ if essence.ends_with("json") => Some(BodyFormat::Json { content_type: name.try_into().ok()? }),
        _ if essence.ends_with("/*") => Some(BodyFormat::Raw { content_type: None }),
        _ => Some(BodyFormat::Raw { content_type: Some(name.try_into().ok()?) }),
    }
}

fn check_body_params(format: Option<&BodyFormat>, bindings: &[Binding], location: &SourceLocation) -> Result<()> {
    let takes_files = matches!(format, Some(BodyFormat::Multipart | BodyFormat::Raw { .. }));
    let is_misplaced =
        |binding: &&Binding| binding.param.options.file && !(takes_files && binding.location == Location::Body);
    if let Some(binding) = bindings.iter().find(is_misplaced) {
        return Err(binding
            .param
            .error("a file goes in the body; set `body` to \"multipart\" or the file's media type"));
    }
    let Some(BodyFormat::Raw { content_type }) = format else { return Ok(()) };
    let params = bindings.iter().filter(|binding| binding.location == Location::Body).map(|binding| &binding.param);
    match params.collect::<Vec<_>>()[..] {
        [param] if param.options.file && param.schema["type"] != "array" => Ok(()),
        [param] if content_type.is_some() && (param.schema["type"] == "string" || param.is_hidden()) => Ok(()),
        _ => {
            Err(location
                .error("a body of this media type takes exactly one param: a string, or one with `file = true`"))
        }
    }
}

fn bind_param(
    param: &Param,
    path: &str,
    method: &Method,
    all_params: &[Param],
    credential: Option<&Credential>,
) -> Result<Binding, String> {
    let name = param.get_upstream_name();
    let has_placeholder = |name: &str| path.contains(&format!("{{{name}}}"));
    // `{id}` means the param named id if there is one, else a param with `as = "id"`.
    let is_in_path =
        has_placeholder(&param.name) || (has_placeholder(name) && all_params.iter().all(|other| other.name != name));
    let is_colon_placeholder = |segment: &str| segment.strip_prefix(':') == Some(&param.name);
    if !is_in_path && param.options.location.is_none() && path.split('/').any(is_colon_placeholder) {
        return Err("in `path`, write its name in {braces}, not after a colon".into());
    }
    let takes_body = matches!(*method, Method::POST | Method::PUT | Method::PATCH);
    let location = param.options.location.unwrap_or(match (is_in_path, takes_body) {
        (true, _) => Location::Path,
        (false, true) => Location::Body,
        (false, false) => Location::Query,
    });
    let allowed_styles: &[Style] = match location {
        Location::Path => &[Style::Simple, Style::Label, Style::Matrix],
        Location::Header => &[Style::Simple],
        Location::Query | Location::Body => {
            &[Style::Form, Style::SpaceDelimited, Style::PipeDelimited, Style::DeepObject, Style::Json]
        }
    };
    let style = param.options.style.unwrap_or(allowed_styles[0]);
    if !allowed_styles.contains(&style) {
        let [style, location, allowed] =
            [serde_json::json!(style), serde_json::json!(location), serde_json::json!(allowed_styles)];
        return Err(format!("`style = {style}` is invalid for `in = {location}`; expected one of {allowed}"));
    }
    let header = HeaderName::try_from(name).ok();
    let mut credential_locations = credential.into_iter().flat_map(Credential::iter_locations);
    let replaces_credential = credential_locations.any(|used| match location {
        Location::Header => header.as_ref().is_some_and(|header| used.is_header(header)),
        _ => used.get_field_name(location) == Some(name),
    });
    let reason = match location {
        Location::Path if !param.is_named_in(path) => "`path` has no {placeholder} for it",
        Location::Path if param.options.optional && param.get_value(&Default::default()).is_none() => {
            "the path needs a value; remove `optional`, or give a `default`"
        }
        Location::Body if method.is_safe() => "this method sends no body",
        Location::Header if header.as_ref().is_none_or(is_reserved_header) => "a param cannot set that header",
        _ if replaces_credential => "it would replace the source's credential",
        _ => {
            let explode = param.options.explode.unwrap_or(style == Style::Form);
            // A redirect validates the values of a path again.
            let param = if location == Location::Path { param.clone() } else { param.clone_without_subschemas() };
            return Ok(Binding { param, location, style, explode, allows_slash: true, normalize_value: None });
        }
    };
    Err(reason.into())
}

fn parse_path(mut rest: &str, bindings: &[Binding]) -> Result<Vec<PathPart>, String> {
    let encode_literal = |literal| PathPart::Literal(utf8_percent_encode(literal, INVALID_IN_URLS).to_string());
    let mut parts = Vec::new();
    while let Some((literal, after)) = rest.split_once('{') {
        let (name, after) = after.split_once('}').ok_or("a { in `path` has no }")?;
        let find_index = |get_name: fn(&Param) -> &str| {
            bindings.iter().position(|binding| binding.location == Location::Path && get_name(&binding.param) == name)
        };
        let index = find_index(|param| &param.name).or_else(|| find_index(Param::get_upstream_name));
        let index = index.ok_or(format!("`path` names {{{name}}}; add `params.{name} = {{ type = \"string\" }}`"))?;
        parts.extend([encode_literal(literal), PathPart::Binding(index)]);
        rest = after;
    }
    parts.push(encode_literal(rest));
    Ok(parts)
}
