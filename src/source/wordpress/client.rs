//! The REST requests of one call of a built-in tool.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard, OwnedSemaphorePermit};

use super::{
    cache::{LookupCache, Viewer},
    dialect::WordPressDialect,
    routing::plan_get,
    settings::SiteSettings,
};
use crate::{
    catalog::{Context, Error, ErrorKind},
    config::credential::url_encode,
    protocol::json,
    runtime::{FairSemaphore, SMALL_BUFFER_BYTES},
    source::http::{Dialect, Upstream, UpstreamCall, convert_error_response, get_header_text},
};

/// Two objects rarely share a lock, and then one only waits.
const WRITE_LOCK_COUNT: usize = 16;
/// Each holds a file in memory.
const MAX_UPLOAD_COUNT: usize = 2;
/// The text index of `replace_text` is the largest structure: 16 bytes a character, in a vector that doubles.
const WORK_BYTES_PER_INPUT_BYTE: usize = 40;

pub struct Site {
    pub upstream: Arc<Upstream>,
    pub dialect: Arc<WordPressDialect>,
    pub settings: SiteSettings,
    pub cache: LookupCache,
    /// A slow download must not occupy one of the few connections to the site.
    pub upload_permits: FairSemaphore,
    write_locks: [Mutex<()>; WRITE_LOCK_COUNT],
}

impl Site {
    pub fn new(upstream: Arc<Upstream>, dialect: Arc<WordPressDialect>, settings: SiteSettings) -> Self {
        let (cache, write_locks) = Default::default();
        Self { upstream, dialect, settings, cache, upload_permits: FairSemaphore::new(MAX_UPLOAD_COUNT), write_locks }
    }

    /// Makes this process's writes to one object take turns, so that each sees the result of the previous one.
    pub async fn lock_object(&self, id: u64) -> MutexGuard<'_, ()> {
        self.write_locks[id as usize % WRITE_LOCK_COUNT].lock().await
    }
}

/// Holds one connection for the whole call. That also bounds how many calls keep a response in memory.
pub struct Client {
    pub site: Arc<Site>,
    pub context: Context,
    pub viewer: Viewer,
    connection_permit: Arc<OwnedSemaphorePermit>,
}

struct RequestError {
    error: Error,
    /// Whether the site would respond to a repetition in the same way.
    is_refusal: bool,
}

impl From<Error> for RequestError {
    fn from(error: Error) -> Self {
        Self { error, is_refusal: false }
    }
}

impl From<RequestError> for Error {
    fn from(failure: RequestError) -> Self {
        failure.error
    }
}

pub struct Reply {
    pub body: Value,
    headers: HeaderMap,
}

pub struct RequestBody {
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
}

impl Client {
    pub async fn connect(site: Arc<Site>, context: Context, sends_credential: bool) -> Result<Self, Error> {
        let connection_permit = Arc::new(context.acquire_permit(&site.upstream.connection_permits).await?);
        let caller = &context.0.caller;
        let viewer = match caller.get_credential(&site.upstream.source_name) {
            _ if !sends_credential => Viewer::Anonymous,
            Some(_) => Viewer::SignedIn(caller.get_id().into()),
            None => Viewer::Source,
        };
        Ok(Self { site, context, viewer, connection_permit })
    }

    /// `query` is an object. Null members are omitted, and lists are joined with commas.
    pub async fn get(&self, route: &str, query: &Value) -> Result<Reply, Error> {
        Ok(self.send_request(route, query, None).await?)
    }

    /// Returns `None` if the object or the route does not exist, or is not public.
    pub async fn get_optional(&self, route: &str, query: &Value) -> Result<Option<Value>, Error> {
        match self.get(route, query).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => Ok(Some(result?.body)),
        }
    }

    /// Returns null if the site refuses the request, as security plugins do for some routes. An outage is an error.
    pub async fn get_unless_refused(&self, route: &str, query: &Value) -> Result<Value, Error> {
        match self.send_request(route, query, None).await {
            Err(RequestError { is_refusal: true, .. }) => Ok(Value::Null),
            result => Ok(result?.body),
        }
    }

    /// For a request that has a fallback: null if it fails.
    pub async fn get_or_null(&self, route: &str, query: &Value) -> Result<Value, Error> {
        ignore_failure(self.get_unless_refused(route, query).await)
    }

    /// Runs `fetch` unless this user's result for `key` is cached. An error is not cached.
    pub async fn get_cached(
        &self,
        key: &str,
        fetch: impl Future<Output = Result<Value, Error>>,
    ) -> Result<Arc<Value>, Error> {
        match self.site.cache.get_value(&self.viewer, key).await {
            Some(value) => Ok(value),
            None => Ok(self.site.cache.insert_value(&self.viewer, key, fetch.await?).await),
        }
    }

    pub async fn post_json(&self, route: &str, query: &Value, body: &Value) -> Result<Value, Error> {
        let headers = HeaderMap::from_iter([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        self.post(route, query, RequestBody { headers, bytes: serde_json::to_vec(body)? }).await
    }

    pub async fn post(&self, route: &str, query: &Value, body: RequestBody) -> Result<Value, Error> {
        Ok(self.send_request(route, query, Some(body)).await?.body)
    }

    /// Runs `work` on `input_bytes` of text, within the memory budget and off the event loop.
    pub async fn run_transform<T: Send + 'static>(
        &self,
        input_bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        let (context, work_bytes) = (&self.context, input_bytes * WORK_BYTES_PER_INPUT_BYTE);
        if work_bytes <= SMALL_BUFFER_BYTES {
            return Ok(work());
        }
        let memory = context.reserve_memory(&context.0.memory.transforms, work_bytes).await?;
        Ok(context.run_blocking(move |_| (work(), memory).0).await)
    }

    async fn send_request(&self, route: &str, query: &Value, body: Option<RequestBody>) -> Result<Reply, RequestError> {
        let (Site { upstream, dialect, .. }, context, is_write) = (&*self.site, &self.context, body.is_some());
        let route: Vec<_> = route.split('/').map(|segment| url_encode(segment).to_string()).collect();
        let mut plan = plan_get(&route.join("/"), &encode_query(query));
        (plan.sends_credential, plan.method) =
            (self.viewer != Viewer::Anonymous, if is_write { Method::POST } else { Method::GET });
        let mut request = upstream.build_request(&plan, &Default::default(), context)?;
        if let Some(RequestBody { headers, bytes }) = body {
            request.headers_mut().extend(headers);
            *request.body_mut() = Some(bytes);
        }
        let call =
            UpstreamCall { upstream, plan: &plan, is_write, context, connection_permit: &self.connection_permit };
        let mut response = Box::pin(call.send_request(request)).await?;
        dialect.trim_body(&plan, &mut response.body);
        let status = response.head.status;
        let is_refusal = (status.is_redirection() || status.is_client_error())
            && !matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS);
        dialect.check_response(&call, &response).await.map_err(|error| RequestError { error, is_refusal })?;
        if !status.is_success() {
            // WordPress refuses a file with 500, which otherwise leaves the outcome of a write unknown.
            let is_refused_file = memchr::memmem::find(&response.body, br#""code":"rest_upload_"#).is_some();
            let call = UpstreamCall { is_write: is_write && !is_refused_file, ..call };
            return Err(RequestError { error: convert_error_response(&call, &response), is_refusal });
        }
        let (bytes, max_depth) = (std::mem::take(&mut response.body), upstream.limits.json_depth);
        let is_small = bytes.len() <= SMALL_BUFFER_BYTES;
        let parse = move || json::parse(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}'), max_depth);
        let body = if is_small { parse() } else { context.run_blocking(move |_| parse()).await };
        let body = body.map_err(|_| {
            let message = "The site's response is not valid JSON. It may be a sign-in, maintenance or error page.";
            Error::new(message).with_unknown_outcome(is_write)
        })?;
        Ok(Reply { body, headers: response.head.headers })
    }
}

impl Reply {
    pub fn get_total(&self) -> Option<u64> {
        get_header_text(&self.headers, "x-wp-total").parse().ok()
    }

    /// `None` if a cache stripped the headers. A short page proves nothing, since WordPress filters after paginating.
    pub fn has_page_after(&self, page: u64) -> Option<bool> {
        match get_header_text(&self.headers, "x-wp-totalpages").parse::<u64>() {
            Ok(page_count) => Some(page < page_count),
            Err(_) => {
                let mut links = self.headers.get_all(header::LINK).iter().filter_map(|link| link.to_str().ok());
                links.any(|link| link.contains("rel=\"next\"")).then_some(true)
            }
        }
    }
}

/// Replaces a failure of the site with the default value. A timeout remains an error.
pub fn ignore_failure<T: Default>(result: Result<T, Error>) -> Result<T, Error> {
    result.or_else(|error| if error.kind() == ErrorKind::Failed { Ok(T::default()) } else { Err(error) })
}

fn encode_query(query: &Value) -> String {
    let format_scalar = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let encode_pair = |(name, value): (&String, &Value)| {
        let text = match value {
            Value::Null => return None,
            Value::Array(items) => items.iter().map(format_scalar).collect::<Vec<_>>().join(","),
            scalar => format_scalar(scalar),
        };
        Some(format!("{}={}", url_encode(name), url_encode(&text)))
    };
    query.as_object().into_iter().flatten().filter_map(encode_pair).collect::<Vec<_>>().join("&")
}
