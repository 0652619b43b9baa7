//! Decides whether a read may follow a redirect: only to an address that its tool could have been called with.

use http::{Uri, header, response::Parts};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::{
    plan::{Binding, PathPart, RequestPlan},
    response::get_header_text,
};
use crate::{catalog::check_value, config::param::Style, protocol::Object};

pub struct Redirect {
    /// The path arguments that differ from the call's.
    pub changed_arguments: Object,
    pub has_trailing_slash: bool,
}

impl Redirect {
    /// Only the path arguments are taken from the `Location`. The request is built again from them, so the upstream
    /// chooses neither its host, nor its route, nor its query.
    pub fn parse(
        head: &Parts,
        request_uri: &Uri,
        base_url: &str,
        plan: &RequestPlan,
        arguments: &Object,
    ) -> Option<Self> {
        if !matches!(head.status.as_u16(), 301 | 302 | 307 | 308) {
            return None;
        }
        let request_url = Url::parse(&request_uri.to_string()).ok()?;
        let target = request_url.join(get_header_text(&head.headers, header::LOCATION)).ok()?;
        let is_sent_already = |pair| request_url.query_pairs().any(|sent| sent == pair);
        if target.path() == request_url.path() || !target.query_pairs().all(is_sent_already) {
            return None;
        }
        let path = target[..url::Position::AfterPath].strip_prefix(base_url)?.strip_prefix(plan.path_prefix)?;
        let has_trailing_slash = target.path().ends_with('/');
        let other_spelling = path.strip_suffix('/').map_or_else(|| format!("{path}/"), str::to_owned);
        let changed_arguments =
            match_path(path, plan, arguments).or_else(|| match_path(&other_spelling, plan, arguments))?;
        Some(Self { changed_arguments, has_trailing_slash })
    }

    /// Adds or removes the trailing slash of a request's path.
    pub fn adjust_uri(&self, uri: &Uri) -> Option<Uri> {
        let mut url = Url::parse(&uri.to_string()).ok()?;
        let path = format!("{}{}", url.path().trim_end_matches('/'), if self.has_trailing_slash { "/" } else { "" });
        url.set_path(&path);
        url.as_str().parse().ok()
    }
}

/// Returns the arguments that must change for the plan's path to be `path`.
fn match_path(mut path: &str, plan: &RequestPlan, arguments: &Object) -> Option<Object> {
    let (mut values, mut parts) = (Object::new(), plan.path.iter().peekable());
    while let Some(part) = parts.next() {
        let binding = match part {
            PathPart::Literal(literal) => {
                path = path.strip_prefix(literal.as_str())?;
                continue;
            }
            PathPart::Binding(index) => &plan.bindings[*index],
        };
        let segment_end = path.find('/').unwrap_or(path.len());
        let end = match parts.peek() {
            Some(PathPart::Literal(literal)) if !literal.is_empty() => path.find(literal.as_str())?.min(segment_end),
            _ => segment_end,
        };
        let value = parse_value(binding, &percent_decode_str(&path[..end]).decode_utf8().ok()?, arguments)?;
        if values.insert(binding.param.name.clone(), value.clone()).is_some_and(|earlier| earlier != value) {
            return None;
        }
        path = &path[end..];
    }
    let is_changed = |name: &String, value: &mut Value| {
        plan.bindings
            .iter()
            .any(|binding| binding.param.name == *name && binding.param.get_value(arguments) != Some(value))
    };
    values.retain(is_changed);
    path.is_empty().then_some(values)
}

/// Returns the argument that `text` spells, if a caller could have passed it.
fn parse_value(binding: &Binding, text: &str, arguments: &Object) -> Option<Value> {
    let Binding { param, style: Style::Simple, .. } = binding else { return None };
    let number = text.parse().ok().filter(|number: &Value| number.is_i64() || number.is_u64());
    let mut candidates = [Some(Value::from(text)), number].into_iter().flatten();
    let current = candidates.clone().find(|value| param.get_value(arguments) == Some(value));
    current.or_else(|| candidates.find(|value| !param.is_hidden() && check_value(&param.schema, value, "").is_ok()))
}
