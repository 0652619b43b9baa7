//! The settings of an HTTP source, and the compilation of its operations.

use std::{num::NonZeroU32, sync::Arc};

use anyhow::{Result, anyhow, ensure};
use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;
use url::Url;

use super::{
    access_token::TokenProvider,
    dialect::Dialect,
    operation::{HttpOperation, Precondition, RequestStep},
    plan::RequestPlan,
    planner::{RequestKeys, is_reserved_header, plan_request},
    upstream::Upstream,
};
use crate::{
    catalog::Effect,
    config::{
        SourceLocation, SpannedString, Variables,
        auth::{Auth, AuthTables, ClientCredentials},
        entry::{EntryConfig, OperationConfig, PreconditionConfig},
        is_loopback,
        limits::Limits,
        param::{Location, Param},
        reject_keys,
        source::SourceConfig,
    },
    http_client::{BlockingClient, ClientSettings, HttpClient},
    runtime::FairSemaphore,
    source::{
        interface::{CompiledOperation, Source},
        wordpress::check_site_health,
    },
    transform::FilterCompiler,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HttpTable {
    url: SpannedString,
    auth: Option<Spanned<AuthTables>>,
    #[serde(default)]
    headers: IndexMap<SpannedString, SpannedString>,
    ca_file: Option<SpannedString>,
    #[serde(default)]
    allow_http: bool,
    #[serde(default)]
    writes: bool,
    concurrency: Option<NonZeroU32>,
}

pub struct HttpSource {
    pub upstream: Arc<Upstream>,
    pub url_location: SourceLocation,
    dialect: Option<Arc<dyn Dialect>>,
    allows_writes: bool,
}

pub fn open_source(config: &SourceConfig, variables: &Variables, limits: &Limits) -> Result<Box<dyn Source>> {
    Ok(Box::new(HttpSource::new(config, variables, limits, limits.upstream_connections, None)?))
}

impl HttpSource {
    pub fn new(
        config: &SourceConfig,
        variables: &Variables,
        limits: &Limits,
        default_concurrency: usize,
        dialect: Option<Arc<dyn Dialect>>,
    ) -> Result<Self> {
        let (table, document): (HttpTable, _) = (config.parse_keys()?, variables.document);
        let (url, url_location) = (variables.interpolate_url(&table.url)?, document.locate(&table.url));
        let auth = table.auth.as_ref().map(|auth| auth.get_ref().to_auth(&document.locate(auth), variables));
        let Auth { credential, client_credentials } = auth.transpose()?.unwrap_or_default();
        let concurrency = table.concurrency.map_or(default_concurrency, |count| count.get() as usize);
        let create_client = |url: &Url, location: &SourceLocation| {
            if url.scheme() == "http" && !is_loopback(url) && !table.allow_http {
                let message = "plain HTTP would expose calls and credentials; use https://, or set `allow_http = true`";
                return Err(location.error(message));
            }
            let mut settings = ClientSettings::new(url, limits);
            settings.max_idle_connections = concurrency;
            if let Some(path) = &table.ca_file {
                let path = document.resolve_path(variables.interpolate(path)?);
                settings.load_ca_file(&path).map_err(|error| config.source_location.error(error))?;
            }
            Ok(HttpClient::new(settings))
        };
        let create_token_provider = |credentials: ClientCredentials| {
            let location = table.auth.as_ref().map_or(url_location.clone(), |auth| document.locate(auth));
            let client = BlockingClient::from_client(create_client(&credentials.token_url, &location)?, limits);
            anyhow::Ok(TokenProvider::new(&config.name, credentials, client))
        };
        let upstream = Upstream {
            source_name: config.name.clone(),
            base_url: url.as_str().trim_end_matches('/').into(),
            headers: parse_headers(&table.headers, variables)?,
            credential,
            token_provider: client_credentials.map(create_token_provider).transpose()?,
            client: create_client(&url, &url_location)?,
            connection_permits: FairSemaphore::new(concurrency),
            limits: limits.clone(),
        };
        Ok(Self { upstream: upstream.into(), url_location, dialect, allows_writes: table.writes })
    }

    pub fn create_client(&self) -> BlockingClient {
        BlockingClient::from_client(self.upstream.client.clone(), &self.upstream.limits)
    }

    fn apply_dialect(&self, mut plan: RequestPlan, keys: &RequestKeys) -> Result<RequestPlan> {
        self.dialect.iter().try_for_each(|dialect| dialect.adjust_plan(&mut plan, &keys.path.source_location))?;
        Ok(plan)
    }

    /// The precondition takes the path params of `plan` that its own path names.
    fn compile_precondition(
        &self,
        config: PreconditionConfig,
        plan: &RequestPlan,
        filters: &mut FilterCompiler,
    ) -> Result<Precondition> {
        let path_params = plan.bindings.iter().filter(|binding| binding.location == Location::Path);
        let mut params: Vec<Param> = path_params.map(|binding| binding.param.clone()).collect();
        params.retain(|param| param.is_named_in(&config.path.text));
        let sends_credential = plan.sends_credential;
        let keys = RequestKeys { method: None, path: &config.path, body: None, accept: None, sends_credential };
        let plan = self.apply_dialect(plan_request(&keys, &params, self.upstream.credential.as_ref())?, &keys)?;
        let step = RequestStep {
            plan,
            filter: Some(filters.compile(config.select)?),
            is_write: false,
            omits_empty_body: false,
        };
        Ok(Precondition { step: step.into(), error_message: config.otherwise })
    }
}

impl Source for HttpSource {
    fn compile_operation(
        &self,
        entry: &EntryConfig,
        config: OperationConfig,
        filters: &mut FilterCompiler,
    ) -> Result<CompiledOperation> {
        let location = &entry.source_location;
        reject_keys!(config, [sql], location, "an http or wordpress source");
        let keys = RequestKeys {
            method: config.method.as_ref(),
            path: config.path.as_ref().ok_or_else(|| location.error("missing key `path`"))?,
            body: config.body.as_ref(),
            accept: config.accept.as_ref(),
            sends_credential: config.credential.unwrap_or(true),
        };
        let plan = plan_request(&keys, &entry.params, self.upstream.credential.as_ref())?;
        let effect = determine_effect(&plan.method, &config).map_err(|reason| location.error(reason))?;
        let is_idempotent_write = matches!(plan.method, Method::PUT | Method::DELETE);
        let plan = self.apply_dialect(plan, &keys)?;
        let precondition = config.only_if.map(|only_if| self.compile_precondition(only_if, &plan, filters));
        let filter = config.select.map(|select| filters.compile(select)).transpose()?;
        let operation = HttpOperation {
            upstream: self.upstream.clone(),
            dialect: self.dialect.clone(),
            precondition: precondition.transpose()?,
            step: RequestStep {
                plan,
                filter,
                is_write: effect != Effect::Read,
                omits_empty_body: config.omit_empty_body == Some(true),
            }
            .into(),
        };
        Ok(CompiledOperation { operation: Arc::new(operation), effect, is_idempotent_write, is_internal: false })
    }

    fn check_health(&self) -> Result<String> {
        let Upstream { base_url, credential, token_provider, .. } = &*self.upstream;
        if let Some(provider) = token_provider {
            provider.check_credentials().map_err(|error| anyhow!("{error:#}. Fix: check the source's `auth`"))?;
        }
        // An `http` source may point into WordPress, as STDTBank's does.
        if let Some((home_url, _)) = base_url.split_once("/wp-json") {
            return check_site_health(home_url, credential.as_ref(), &self.create_client());
        }
        // Only the owner knows which request is harmless and needs the credential, so none is sent.
        let url = Url::parse(base_url)?;
        let response = self.create_client().send_request(Method::HEAD, &url, HeaderMap::new(), None);
        let response =
            response.map_err(|error| anyhow!("{error}. Fix: check the source's `url`, and the server there"));
        let (origin, status) = (url.origin().ascii_serialization(), response?.status());
        ensure!(!matches!(status.as_u16(), 502..=504), "{origin} returned {status}. Fix: start the API behind it");
        Ok(format!("{origin} responds; `mcpman call` tests a tool"))
    }

    fn allows_writes(&self) -> bool {
        self.allows_writes
    }

    fn get_address(&self) -> &str {
        &self.upstream.base_url
    }
}

fn parse_headers(table: &IndexMap<SpannedString, SpannedString>, variables: &Variables) -> Result<HeaderMap> {
    let parse_header = |(name, value): (&SpannedString, _)| {
        let location = variables.document.locate(name);
        let name =
            HeaderName::try_from(name.get_ref()).map_err(|_| location.error("this is not a valid header name"))?;
        if name == header::AUTHORIZATION {
            return Err(location.error("put a credential in `auth`, so that it is masked in results and the log"));
        }
        if name != header::ACCEPT && is_reserved_header(&name) {
            return Err(location.error(format!("`headers` cannot set {name}, which routes or frames the request")));
        }
        let value = Some(variables.interpolate_secret(value)?).filter(|value| value.is_ascii());
        let value = value.and_then(|value| HeaderValue::try_from(value).ok());
        Ok((name, value.ok_or_else(|| location.error("a header's value must be one line of ASCII"))?))
    };
    table.iter().map(parse_header).collect()
}

fn determine_effect(method: &Method, config: &OperationConfig) -> Result<Effect, &'static str> {
    let is_destructive = config.destructive.unwrap_or(method == Method::DELETE);
    let effect = match (config.read_only.unwrap_or(method.is_safe() && !is_destructive), is_destructive) {
        (true, false) if method.is_safe() || method == Method::POST => Effect::Read,
        (true, _) => return Err("`read_only` is for a GET or POST that changes nothing; remove it"),
        (false, false) => Effect::Write,
        (false, true) => Effect::Destructive { needs_confirmation: config.confirm.unwrap_or(true) },
    };
    if config.confirm == Some(true) && !is_destructive {
        return Err("only destructive tools are confirmed; add `destructive = true`");
    }
    Ok(effect)
}
