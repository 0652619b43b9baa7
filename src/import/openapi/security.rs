//! Converts security schemes to a source's `auth`.

use std::collections::HashSet;

use http::HeaderName;
use serde_json::{Value, json};
use url::Url;

use super::{
    operation::Operation,
    token_parameter::{TokenParameter, TokenParameterFinder},
    values::{MAX_ENTRY_COUNT, get_short_string, iter_entries, iter_members},
};
use crate::{
    import::{
        base_url::is_remote_plain_http, description::convert_description, generated_config::GeneratedConfig,
        reference::resolve_reference, writer::escape_variables,
    },
    source::http::is_reserved_header,
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Credential {
    pub scheme: String,
    pub description: String,
    location: CredentialLocation,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum CredentialLocation {
    Basic,
    Bearer,
    ClientCredentials(Url),
    Header(String),
    Query(String),
    Form(String),
    Cookie(String),
}

/// What one operation must send.
#[derive(Default)]
pub struct Requirement {
    pub credentials: Vec<Credential>,
    pub scopes: Vec<String>,
    /// A parameter that gets the credential's value.
    pub filled_parameter: Option<String>,
}

pub struct SecuritySelector {
    auth_override: Option<Credential>,
    used_credentials: HashSet<Vec<Credential>>,
    token_parameters: TokenParameterFinder,
}

impl SecuritySelector {
    pub fn new(operations: &[Operation], auth_override: Option<Credential>) -> Self {
        Self {
            auth_override,
            used_credentials: HashSet::new(),
            token_parameters: TokenParameterFinder::new(operations),
        }
    }

    /// Prefers a bearer token, then credentials that are in use already, so that fewer variables must be set.
    pub fn select_requirement(&mut self, operation: &Operation, base_url: &Url) -> Result<Requirement, String> {
        let rank = |alternative: &Result<Requirement, String>| match alternative {
            Ok(Requirement { credentials, .. }) => {
                let is_bearer = |credential: &Credential| credential.location == CredentialLocation::Bearer;
                (false, !credentials.iter().any(is_bearer), !self.used_credentials.contains(credentials))
            }
            Err(_) => (true, true, true),
        };
        let mut requirement = match &self.auth_override {
            Some(credential) => Requirement { credentials: vec![credential.clone()], ..Default::default() },
            None => {
                list_alternatives(operation, base_url).into_iter().min_by_key(rank).transpose()?.unwrap_or_default()
            }
        };
        if !requirement.credentials.is_empty() {
            self.used_credentials.insert(requirement.credentials.clone());
        }
        if let Some((name, credential)) = self.fill_token_parameter(operation, &requirement.credentials) {
            requirement.credentials.push(credential);
            requirement.filled_parameter = Some(name.into());
        }
        Ok(requirement)
    }

    fn fill_token_parameter<'a>(
        &self,
        operation: &Operation<'a>,
        credentials: &[Credential],
    ) -> Option<(&'a str, Credential)> {
        let [credential] = credentials else { return None };
        let TokenParameter { name, parameter_in, .. } = self.token_parameters.find_parameter(operation)?;
        let has_one_value =
            !matches!(credential.location, CredentialLocation::Basic | CredentialLocation::ClientCredentials(_));
        let location = CredentialLocation::for_api_key(parameter_in, name)?;
        (has_one_value && !credential.uses_parameter(parameter_in, name))
            .then(|| (name, Credential { location, ..credential.clone() }))
    }
}

/// Returns the security alternatives of `operation`, in the spec's order.
fn list_alternatives(operation: &Operation, base_url: &Url) -> Vec<Result<Requirement, String>> {
    let convert_requirement = |schemes: &Value| {
        let mut requirement = Requirement::default();
        for (scheme, scopes) in iter_members(schemes) {
            let credential = Credential::from_scheme(scheme, &operation.spec.root, base_url)?;
            if requirement.credentials.iter().any(|other| other.location.conflicts_with(&credential.location)) {
                return Err("it needs two credentials in the same header or query parameter".into());
            }
            requirement.credentials.push(credential);
            requirement.scopes.extend(iter_entries(scopes).filter_map(get_short_string).map(str::to_owned));
        }
        Ok(requirement)
    };
    let alternatives: Vec<_> =
        operation.iter_inherited("security").take(1).flat_map(iter_entries).map(convert_requirement).collect();
    if !alternatives.is_empty() {
        return alternatives;
    }
    // Some specs declare the header as a parameter instead. The model must not supply it.
    let declared = operation.iter_parameters().take(MAX_ENTRY_COUNT).flatten().find(|parameter| {
        let is_authorization =
            parameter["name"].as_str().is_some_and(|name| name.eq_ignore_ascii_case("authorization"));
        is_authorization && parameter["in"] == "header" && parameter["required"] == true
    });
    let credential = declared.map(|_| Credential::new("header", CredentialLocation::Header("Authorization".into())));
    vec![Ok(Requirement { credentials: Vec::from_iter(credential), ..Default::default() })]
}

impl CredentialLocation {
    fn for_api_key(parameter_in: &str, name: &str) -> Option<Self> {
        let header = HeaderName::try_from(name).ok();
        match parameter_in {
            "header" => header.filter(|header| !is_reserved_header(header)).map(|_| Self::Header(name.into())),
            "cookie" => header.map(|_| Self::Cookie(name.into())),
            "query" if !name.is_empty() => Some(Self::Query(name.into())),
            "formData" if !name.is_empty() => Some(Self::Form(name.into())),
            _ => None,
        }
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        let get_header = |location: &Self| match location {
            Self::Basic | Self::Bearer | Self::ClientCredentials(_) => Some("authorization".into()),
            Self::Header(name) => Some(name.to_lowercase()),
            Self::Query(_) | Self::Form(_) | Self::Cookie(_) => None,
        };
        self == other || get_header(self).is_some_and(|name| Some(name) == get_header(other))
    }
}

impl Credential {
    fn new(scheme: &str, location: CredentialLocation) -> Self {
        Self { scheme: scheme.into(), description: String::new(), location }
    }

    /// Parses the value of `--auth`.
    pub fn from_flag(kind: &str) -> Option<Self> {
        let location = match kind {
            "bearer" => CredentialLocation::Bearer,
            "basic" => CredentialLocation::Basic,
            _ => kind
                .split_once(':')
                .and_then(|(parameter_in, name)| CredentialLocation::for_api_key(parameter_in, name))?,
        };
        Some(Self::new("api", location))
    }

    fn from_scheme(scheme: &str, root: &Value, base_url: &Url) -> Result<Self, String> {
        let schemes = resolve_reference(root, &root["components"]["securitySchemes"])?;
        let definition = schemes.get(scheme).or(root["securityDefinitions"].get(scheme)).filter(|_| scheme.len() < 200);
        let definition = definition.ok_or(format!("the spec does not define the security scheme `{scheme}`"))?;
        let definition = resolve_reference(root, definition)?;
        let get_string = |key: &str| get_short_string(&definition[key]).unwrap_or_default();
        let location = match (get_string("type"), get_string("scheme").to_lowercase().as_str()) {
            ("basic", _) | ("http", "basic") => Some(CredentialLocation::Basic),
            ("oauth2", _) => Some(
                find_token_url(definition, base_url)
                    .map_or(CredentialLocation::Bearer, CredentialLocation::ClientCredentials),
            ),
            ("openIdConnect", _) | ("http", "bearer") => Some(CredentialLocation::Bearer),
            ("apiKey", _) => CredentialLocation::for_api_key(get_string("in"), get_string("name")),
            _ => None,
        };
        let location =
            location.ok_or(format!("the security scheme `{scheme}` is not Basic, a bearer token or an API key"))?;
        let description = convert_description(definition["description"].as_str().unwrap_or_default(), 400);
        Ok(Self { description, ..Self::new(scheme, location) })
    }

    pub fn uses_parameter(&self, parameter_in: &str, name: &str) -> bool {
        match (&self.location, parameter_in) {
            (CredentialLocation::Header(credential_name), "header") => credential_name.eq_ignore_ascii_case(name),
            (CredentialLocation::Query(credential_name), "query")
            | (CredentialLocation::Form(credential_name), "formData")
            | (CredentialLocation::Cookie(credential_name), "cookie") => credential_name == name,
            (CredentialLocation::Cookie(_), "header") => name == "cookie",
            _ => false,
        }
    }

    /// The prefix prevents a spec from referencing an unrelated environment variable.
    pub fn build_auth_table(&self, variable_stem: &str, scope: &str, config: &mut GeneratedConfig) -> Value {
        let mut reference_variable =
            |suffix| config.reference_variable(&format!("MCPMAN_AUTH_{variable_stem}{suffix}"));
        match &self.location {
            CredentialLocation::Basic => {
                json!({ "username": reference_variable("_USERNAME"), "password": reference_variable("_PASSWORD") })
            }
            CredentialLocation::Bearer => json!({ "bearer": reference_variable("") }),
            CredentialLocation::ClientCredentials(url) => {
                let (id, secret) = (reference_variable("_CLIENT_ID"), reference_variable("_CLIENT_SECRET"));
                let mut table =
                    json!({ "token_url": escape_variables(url.as_str()), "client_id": id, "client_secret": secret });
                if !scope.is_empty() {
                    table["scope"] = escape_variables(scope).into();
                }
                table
            }
            CredentialLocation::Header(name) => json!({ "header": name, "value": reference_variable("") }),
            CredentialLocation::Query(name) => {
                json!({ "query": escape_variables(name), "value": reference_variable("") })
            }
            CredentialLocation::Form(name) => {
                json!({ "form": escape_variables(name), "value": reference_variable("") })
            }
            CredentialLocation::Cookie(name) => {
                json!({ "header": "Cookie", "value": format!("{name}={}", reference_variable("")) })
            }
        }
    }
}

/// Returns the token URL of an OAuth 2 scheme's client credentials flow, which Swagger calls `application`.
fn find_token_url(definition: &Value, base_url: &Url) -> Option<Url> {
    let flow = if definition["flow"] == "application" { definition } else { &definition["flows"]["clientCredentials"] };
    let mut url = base_url.join(get_short_string(&flow["tokenUrl"])?).ok()?;
    // Only `--url` can disable TLS, and only for its own host.
    if is_remote_plain_http(&url) && url.origin() != base_url.origin() {
        url.set_scheme("https").ok()?;
    }
    let is_usable = matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none();
    is_usable.then_some(url)
}
