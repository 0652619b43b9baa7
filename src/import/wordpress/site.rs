//! Fetches a WordPress site's route index, post types and taxonomies.

use anyhow::{Context, Result, bail, ensure};
use http::{HeaderMap, StatusCode, header};
use serde_json::Value;
use url::Url;

use super::options::{PASSWORD_VARIABLE, USERNAME_VARIABLE};
use crate::{
    config::{credential::Credential, get_environment_variable},
    http_client::BlockingClient,
    import::{base_url::parse_base_url, fetch},
    source::wordpress::{Collection, describe_foreign_response, measure_json},
};

const PAGE_SIZE: usize = 100;
const MAX_PAGE_COUNT: usize = 50;

pub struct Site {
    pub home_url: Url,
    pub index: Value,
    pub index_bytes: usize,
    http_client: BlockingClient,
    /// Contains the credential only if the site rejects all anonymous requests.
    headers: HeaderMap,
}

pub struct SiteCollection {
    pub collection: Collection,
    /// The plural name, in the site's language.
    pub label: String,
}

impl Site {
    pub fn discover(url: &str, may_authenticate: bool) -> Result<Self> {
        let url = parse_base_url(url)?;
        let home_url = url.as_str().trim_end_matches('/');
        let home_url = parse_base_url(
            home_url
                .split_once("/wp-json")
                .filter(|(start, _)| start.len() > 8)
                .map_or(home_url, |(home_url, _)| home_url),
        )?;
        let mut site = Self {
            http_client: fetch::create_http_client(&home_url),
            home_url,
            index: Value::Null,
            index_bytes: 0,
            headers: HeaderMap::new(),
        };
        let mut response = site.http_client.get(&site.build_route_url("")?, HeaderMap::new())?;
        if is_rejection(&response) {
            site.headers = read_credential_headers().filter(|_| may_authenticate).with_context(|| {
                format!("the site's API rejects anonymous requests; set {USERNAME_VARIABLE} and {PASSWORD_VARIABLE}, and pass --private")
            })??;
            response = site.http_client.get(&site.build_route_url("")?, site.headers.clone())?;
            ensure!(!is_rejection(&response), "the site did not accept {USERNAME_VARIABLE} and {PASSWORD_VARIABLE}");
        }
        site.index_bytes = response.body().len();
        site.index = parse_json_response(&response)
            .with_context(|| format!("cannot read the route index of {}", site.home_url))?;
        ensure!(
            site.index["routes"].is_object(),
            "{} returned JSON that is not a WordPress route index",
            site.home_url
        );
        Ok(site)
    }

    fn build_route_url(&self, route: &str) -> Result<Url> {
        let home_url = format!("{}/", self.home_url.as_str().trim_end_matches('/'));
        Ok(Url::parse_with_params(&home_url, [("rest_route", format!("/{route}"))])?)
    }

    /// Returns the arguments of a route's GET endpoint, or null if it has none.
    pub fn get_route_arguments(&self, route: &str) -> &Value {
        let mut endpoints = self.index["routes"][format!("/{route}")]["endpoints"].as_array().into_iter().flatten();
        endpoints
            .find(|endpoint| iter_strings(&endpoint["methods"]).any(|method| method == "GET"))
            .map_or(&Value::Null, |get| &get["args"])
    }

    /// Fetches the public collections. `kind` is `types` or `taxonomies`.
    pub fn fetch_collections(&self, kind: &str) -> Result<Vec<SiteCollection>> {
        let route = format!("wp/v2/{kind}");
        if self.get_route_arguments(&route).is_null() {
            return Ok(Vec::new());
        }
        let definitions =
            parse_json_response(&self.http_client.get(&self.build_route_url(&route)?, self.headers.clone())?);
        let definitions = definitions.with_context(|| format!("cannot read the site's {kind}"))?;
        // Only the search route's schema shows an anonymous client which are public.
        let searchable_slugs = &self.get_route_arguments("wp/v2/search")["subtype"]["items"]["enum"];
        let is_public = |slug: &str| {
            matches!(slug, "post" | "page" | "category" | "post_tag")
                || iter_strings(searchable_slugs).any(|public| public == slug)
        };
        let parse_collection = |(slug, definition): (&String, &Value)| {
            let collection = Collection::from_definition(slug, definition)?;
            let label = definition["name"].as_str().unwrap_or(slug).into();
            let is_usable = is_public(slug) && !self.get_route_arguments(&collection.route).is_null();
            is_usable.then_some(SiteCollection { collection, label })
        };
        Ok(definitions.as_object().into_iter().flatten().filter_map(parse_collection).collect())
    }

    /// Fetches a collection that only users may list.
    pub fn fetch_all_pages(&self, route: &str) -> Result<Value> {
        let headers = read_credential_headers().with_context(|| {
            format!("only users may list {route}; set {USERNAME_VARIABLE} and {PASSWORD_VARIABLE}")
        })??;
        let mut items = Vec::new();
        for page in 1..=MAX_PAGE_COUNT {
            let mut url = self.build_route_url(route)?;
            url.query_pairs_mut()
                .append_pair("per_page", &PAGE_SIZE.to_string())
                .append_pair("page", &page.to_string());
            let response = self.http_client.get(&url, headers.clone())?;
            ensure!(!is_rejection(&response), "the site did not accept {USERNAME_VARIABLE} and {PASSWORD_VARIABLE}");
            let page_items: Vec<Value> = serde_json::from_value(parse_json_response(&response)?)
                .with_context(|| format!("{route} did not return a list"))?;
            let is_last_page = page_items.len() < PAGE_SIZE;
            items.extend(page_items);
            if is_last_page {
                return Ok(items.into());
            }
        }
        bail!("{route} has more than {MAX_PAGE_COUNT} pages")
    }

    pub fn is_not_found(&self, route: &str) -> Result<bool> {
        Ok(self.http_client.get(&self.build_route_url(route)?, HeaderMap::new())?.status() == StatusCode::NOT_FOUND)
    }

    /// Whether an anonymous GET is certain to be rejected. For OPTIONS, WordPress runs the permission callback and
    /// lists the allowed methods, without running the route's handler.
    pub fn rejects_anonymous_get(&self, route: &str) -> Result<bool> {
        let mut url = self.build_route_url(route)?;
        // nginx rejects a real OPTIONS request for a directory index.
        url.query_pairs_mut().append_pair("_method", "OPTIONS");
        let response = self.http_client.get(&url, HeaderMap::new())?;
        let allowed_methods = response.headers().get(header::ALLOW).and_then(|methods| methods.to_str().ok());
        let is_route_description =
            parse_json_response(&response).is_ok_and(|definition| definition["methods"].is_array());
        Ok(is_route_description && !allowed_methods.is_some_and(|methods| methods.contains("GET")))
    }
}

/// Yields the strings of a PHP array, which is encoded as an object if its keys have gaps.
pub fn iter_strings(list: &Value) -> impl Iterator<Item = &str> {
    let members = list.as_object().into_iter().flat_map(|members| members.values());
    list.as_array().into_iter().flatten().chain(members).filter_map(Value::as_str)
}

/// `None` if a variable is not set.
fn read_credential_headers() -> Option<Result<HeaderMap>> {
    let (username, password) =
        (get_environment_variable(USERNAME_VARIABLE)?, get_environment_variable(PASSWORD_VARIABLE)?);
    Some(
        Credential::new_basic(&username, &password)
            .map(|credential| credential.to_headers())
            .map_err(anyhow::Error::msg),
    )
}

fn is_rejection(response: &http::Response<Vec<u8>>) -> bool {
    matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
        && describe_foreign_response(response.headers(), response.body()).is_none()
}

fn parse_json_response(response: &http::Response<Vec<u8>>) -> Result<Value> {
    if let Some(description) = describe_foreign_response(response.headers(), response.body()) {
        bail!(description);
    }
    let text = fetch::decode_response_body(response)?;
    serde_json::from_str(text[..measure_json(text.as_bytes())].trim_start_matches('\u{feff}'))
        .ok()
        .context("the response is not JSON; pass the URL of the WordPress site's home page")
}
