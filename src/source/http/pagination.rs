//! Tells the model that a response is one page of several. Many APIs say so only in their headers.

use std::collections::HashMap;

use http::{HeaderMap, header};
use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde_json::{Value, value::RawValue};

use super::{
    plan::{Binding, RequestPlan},
    response::get_header_text,
};
use crate::{
    catalog::portable::has_type,
    config::param::Location,
    protocol::{Object, truncate_text},
    source::payload::Payload,
};

const TOTAL_HEADERS: [&str; 5] = ["x-total-count", "x-total", "x-wp-total", "total-count", "x-pagination-total-count"];
const PAGE_COUNT_HEADERS: [&str; 3] = ["x-total-pages", "x-wp-totalpages", "x-pagination-page-count"];
/// Query parameter names, in lower case and without punctuation.
const OFFSET_NAMES: [&str; 4] = ["offset", "skip", "start", "pageoffset"];
const PAGE_NAMES: [&str; 2] = ["page", "pagenumber"];
const PAGE_SIZE_NAMES: [&str; 5] = ["perpage", "pagesize", "limit", "size", "count"];

struct Page<'a> {
    plan: &'a RequestPlan,
    arguments: &'a Object,
    headers: &'a HeaderMap,
}

pub fn describe_next_page(
    plan: &RequestPlan,
    arguments: &Object,
    headers: &HeaderMap,
    payload: Option<&Payload>,
) -> Option<String> {
    let page = Page { plan, arguments, headers };
    // One pass over the few headers is cheaper than a lookup for each name.
    let is_relevant = |name: &header::HeaderName| {
        name == header::LINK || name == header::CONTENT_RANGE || TOTAL_HEADERS.contains(&name.as_str())
    };
    if !headers.keys().any(is_relevant) {
        return None;
    }
    let links = || headers.get_all(header::LINK).iter().filter_map(|value| value.to_str().ok()).flat_map(parse_links);
    let find_link = |relation| links().find(|(_, relations)| relations.split_whitespace().any(|name| name == relation));
    match find_link("next") {
        Some((target, _)) => Some(page.describe_next_link(target)),
        // An API that links its pages has no further page.
        None if find_link("prev").is_some() => None,
        None => page.describe_total(count_items(payload?)?),
    }
}

/// Yields each link's target, and its relations in lower case.
fn parse_links(header: &str) -> impl Iterator<Item = (&str, String)> {
    header.split('<').filter_map(|link| {
        let (target, parameters) = link.split_once('>')?;
        let mut parameters = parameters.split(';').filter_map(|parameter| parameter.split_once('='));
        let (_, relations) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("rel"))?;
        Some((target, relations.trim_matches([' ', ',', '"']).to_lowercase()))
    })
}

/// Returns the length of the top-level array, or of the only array in the top-level object.
fn count_items(payload: &Payload) -> Option<u64> {
    let Payload::Json(json) = payload else { return None };
    let get_length = |json: &str| Some(serde_json::from_str::<Vec<IgnoredAny>>(json).ok()?.len() as u64);
    get_length(json).or_else(|| {
        let members: HashMap<&str, &RawValue> = serde_json::from_str(json).ok()?;
        let lengths: Vec<_> = members.values().filter_map(|member| get_length(member.get())).collect();
        (lengths.len() == 1).then(|| lengths[0])
    })
}

fn describe_arguments(certainty: &str, changes: &IndexMap<&str, Value>) -> String {
    let changes = serde_json::to_string(changes).unwrap_or_default();
    format!("More results {certainty}. To get them, repeat this call with {}", truncate_text(&changes, 4000))
}

impl Page<'_> {
    fn iter_query_bindings(&self) -> impl Iterator<Item = &Binding> {
        self.plan.bindings.iter().filter(|binding| binding.location == Location::Query)
    }

    fn describe_next_link(&self, target: &str) -> String {
        let query = target.split('#').next().and_then(|target| target.split_once('?')).unwrap_or_default().1;
        let mut changes = IndexMap::new();
        for (name, text) in url::form_urlencoded::parse(query.as_bytes()) {
            let mut params = self.iter_query_bindings().map(|binding| &binding.param);
            let Some(param) = params.find(|param| param.get_upstream_name() == name && !param.is_hidden()) else {
                continue;
            };
            let parsed = serde_json::from_str(&text).ok().filter(|_| !has_type(&param.schema, "string"));
            let value = parsed.unwrap_or_else(|| Value::from(text));
            let is_list = |current: &Value| current.is_array() || current.is_object();
            if !param.get_value(self.arguments).is_some_and(|current| *current == value || is_list(current)) {
                changes.insert(param.name.as_str(), value);
            }
        }
        if changes.is_empty() {
            return "More results follow, but this tool has no argument for the next page. Narrow the request.".into();
        }
        describe_arguments("follow", &changes)
    }

    fn describe_total(&self, item_count: u64) -> Option<String> {
        // Such as `items 0-29/65`.
        let range = get_header_text(self.headers, header::CONTENT_RANGE).rsplit_once('/');
        let range_total = range.filter(|(range, _)| !range.starts_with("bytes")).and_then(|(_, n)| n.parse().ok());
        let total: u64 = self.parse_header(&TOTAL_HEADERS).or(range_total)?;
        if item_count == 0 || item_count >= total {
            return None;
        }
        let summary = format!("This page has {item_count} of {total} results.");
        let (name, next_value, is_certain) = if let Some((binding, offset)) = self.find_argument(&OFFSET_NAMES) {
            let next_offset = Some(offset.unwrap_or(0).saturating_add(item_count)).filter(|offset| *offset < total)?;
            (&binding.param.name, next_offset, true)
        } else if let Some((binding, page)) = self.find_argument(&PAGE_NAMES) {
            let schema = &binding.param.schema;
            let first_page = u64::from(schema["minimum"] != 0 && schema["default"] != 0 && page != Some(0));
            let page_index = page.map_or(0, |page| page.saturating_sub(first_page));
            let (page_count, page_size) = (self.parse_header(&PAGE_COUNT_HEADERS), self.get_page_size());
            let end_offset = page_index.saturating_mul(page_size.unwrap_or(item_count)).saturating_add(item_count);
            if page_count.map_or(end_offset >= total, |count| page_index.saturating_add(1) >= count) {
                return None;
            }
            // Without the page size, a short last page looks like an earlier full one.
            let is_certain = page_count.or(page_size).is_some() || page_index == 0;
            (&binding.param.name, first_page + page_index + 1, is_certain)
        } else {
            return Some(format!("{summary} More results may follow."));
        };
        let changes = IndexMap::from([(name.as_str(), next_value.into())]);
        Some(format!("{summary} {}", describe_arguments(if is_certain { "follow" } else { "may follow" }, &changes)))
    }

    fn parse_header(&self, names: &[&str]) -> Option<u64> {
        names.iter().find_map(|name| get_header_text(self.headers, *name).trim().parse().ok())
    }

    fn get_page_size(&self) -> Option<u64> {
        self.find_argument(&PAGE_SIZE_NAMES)?.1
    }

    /// Returns the query param with one of `names` and its value in this call. Of several, a given one is preferred.
    fn find_argument(&self, names: &[&str]) -> Option<(&Binding, Option<u64>)> {
        let has_name = |binding: &&Binding, names: &[&str]| {
            let name = binding.param.get_upstream_name().replace(|c: char| !c.is_alphanumeric(), "");
            names.contains(&name.to_lowercase().as_str()) && !binding.param.is_hidden()
        };
        let get_number = |binding: &Binding| {
            let value = binding.param.get_value(self.arguments)?;
            value.as_u64().or_else(|| value.as_str()?.parse().ok())
        };
        let binding = self.iter_query_bindings().find(|binding| has_name(binding, names))?;
        // An API with both, such as WordPress, is paged by number unless the call gave an offset.
        let has_page_param = || self.iter_query_bindings().any(|binding| has_name(&binding, &PAGE_NAMES));
        let is_unused_offset = names == OFFSET_NAMES && !self.arguments.contains_key(&binding.param.name);
        (!(is_unused_offset && has_page_param())).then(|| (binding, get_number(binding)))
    }
}
