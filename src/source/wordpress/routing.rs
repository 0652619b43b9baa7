//! Rewrites a request plan for WordPress's router.

use anyhow::Result;
use http::Method;
use serde_json::Value;

use crate::{
    config::{
        SourceLocation,
        param::{Location, Style},
    },
    source::http::{METHOD_OVERRIDE_NAMES, PathPart, RequestPlan, WHOLE_BODY, normalize_php_key},
};

/// Unlike `/wp-json/`, this works with every permalink style.
const ROUTE_PREFIX: &str = "/?rest_route=/";
/// With `context=edit`, it returns 401 only to an anonymous user.
pub const FALLBACK_PROBE_ROUTE: &str = "wp/v2/types/post";

pub fn adjust_plan(plan: &mut RequestPlan, location: &SourceLocation) -> Result<()> {
    check_route_is_fixed(plan, location)?;
    (plan.path_prefix, plan.has_merged_params) = (ROUTE_PREFIX, true);
    for part in &mut plan.path {
        // The route is a query value.
        if let PathPart::Literal(literal) = part {
            *literal = literal.replace('&', "%26").replace('+', "%2B");
        }
    }
    for binding in &mut plan.bindings {
        // WordPress decodes the route before it matches it, so only an anchored `pattern` can allow a slash.
        let pattern = binding.param.schema["pattern"].as_str().unwrap_or_default();
        binding.allows_slash = pattern.starts_with('^') && pattern.ends_with('$');
        // PHP keeps only the last value of `a=1&a=2`.
        if binding.style == Style::Form && binding.explode && binding.param.get_upstream_name() != WHOLE_BODY {
            binding.style = Style::DeepObject;
        }
        if binding.param.schema["format"] == "date-time" {
            binding.normalize_value = Some(complete_date_time);
        }
    }
    // nginx passes only GET, HEAD and POST to a site's index page.
    if !matches!(plan.method, Method::GET | Method::HEAD | Method::POST) {
        let separator = if plan.fixed_query.is_empty() { "" } else { "&" };
        plan.fixed_query += &format!("{separator}_method={}", std::mem::replace(&mut plan.method, Method::POST));
    }
    Ok(())
}

/// Plans a GET of a fixed route, with the credential.
pub fn plan_get(route: &str, query: &str) -> RequestPlan {
    RequestPlan {
        method: Method::GET,
        path_prefix: ROUTE_PREFIX,
        path: vec![PathPart::Literal(route.into())],
        fixed_query: query.into(),
        bindings: Vec::new(),
        body: None,
        accept: None,
        sends_credential: true,
        has_merged_params: true,
    }
}

fn check_route_is_fixed(plan: &RequestPlan, location: &SourceLocation) -> Result<()> {
    if matches!(&plan.path[0], PathPart::Literal(literal) if literal.starts_with("wp-json/")) {
        return Err(
            location.error("on a wordpress source, `path` is the route without wp-json/, as in \"wp/v2/posts\"")
        );
    }
    let is_reserved = |name: &str| METHOD_OVERRIDE_NAMES.contains(&normalize_php_key(name).as_str());
    if let Some(name) = plan.iter_fixed_query_names().find(|name| is_reserved(name)) {
        return Err(location.error(format!("`{name}` would change WordPress's route, method or format; remove it")));
    }
    let (path_bindings, other_bindings): (Vec<_>, Vec<_>) =
        plan.bindings.iter().partition(|binding| binding.location == Location::Path);
    for param in other_bindings.iter().map(|binding| &binding.param) {
        let key = normalize_php_key(param.get_upstream_name());
        if is_reserved(&key) {
            return Err(param.error("it would change WordPress's route, method or format"));
        }
        if path_bindings.iter().any(|binding| normalize_php_key(binding.param.get_upstream_name()) == key) {
            return Err(param.error("WordPress would use it instead of the path's value of that name"));
        }
    }
    Ok(())
}

/// WordPress rejects a date that has no time, or no seconds.
pub fn complete_date_time(value: &Value) -> Option<Value> {
    let text = value.as_str()?;
    let suffix = match text.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _] => "T00:00:00",
        [_, _, _, _, b'-', _, _, b'-', _, _, _, _, _, b':', _, _] => ":00",
        _ => return None,
    };
    Some([text, suffix].concat().into())
}
