//! A source's `auth`: one table, or a list of them.

use std::fmt;

use anyhow::Result;
use secrecy::SecretString;
use serde::{
    Deserialize, Deserializer,
    de::{
        MapAccess, SeqAccess, Visitor,
        value::{MapAccessDeserializer, SeqAccessDeserializer},
    },
};
use url::Url;

use super::{
    credential::{Credential, url_encode},
    document::{SourceLocation, SpannedString},
    variables::Variables,
};

#[derive(Default)]
pub struct Auth {
    /// With client credentials it has an empty bearer token, which each request replaces with the access token.
    pub credential: Option<Credential>,
    pub client_credentials: Option<ClientCredentials>,
}

/// OAuth 2's client credentials grant.
pub struct ClientCredentials {
    pub token_url: Url,
    pub client_id: String,
    pub client_secret: SecretString,
    /// The id and the secret as a Basic credential.
    pub basic: Credential,
    /// Further fields of a token request, such as `scope`.
    pub fields: Vec<(&'static str, String)>,
}

pub struct AuthTables(Vec<AuthTable>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { bearer = \"${TOKEN}\" }")]
struct AuthTable {
    username: Option<SpannedString>,
    password: Option<SpannedString>,
    bearer: Option<SpannedString>,
    header: Option<SpannedString>,
    query: Option<SpannedString>,
    form: Option<SpannedString>,
    value: Option<SpannedString>,
    token_url: Option<SpannedString>,
    client_id: Option<SpannedString>,
    client_secret: Option<SpannedString>,
    scope: Option<SpannedString>,
    audience: Option<SpannedString>,
}

/// serde's untagged enums would lose the spans.
impl<'de> Deserialize<'de> for AuthTables {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMany;
        impl<'de> Visitor<'de> for OneOrMany {
            type Value = Vec<AuthTable>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a table such as { bearer = \"${TOKEN}\" }, or a list of them")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                Ok(vec![AuthTable::deserialize(MapAccessDeserializer::new(map))?])
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list))
            }
        }
        deserializer.deserialize_any(OneOrMany).map(Self)
    }
}

impl AuthTables {
    pub fn to_auth(&self, location: &SourceLocation, variables: &Variables) -> Result<Auth> {
        let (mut credentials, mut client_credentials) = (Vec::new(), None);
        for table in &self.0 {
            let (credential, client) = table.parse(location, variables)?;
            credentials.push(credential);
            client_credentials = client.or(client_credentials);
        }
        let credential = Credential::combine(credentials).map_err(|message| location.error(message))?;
        Ok(Auth { credential, client_credentials })
    }
}

impl AuthTable {
    fn parse(
        &self,
        location: &SourceLocation,
        variables: &Variables,
    ) -> Result<(Credential, Option<ClientCredentials>)> {
        let read =
            |key: &Option<SpannedString>| key.as_ref().map(|text| variables.interpolate_secret(text)).transpose();
        let read_all = |keys: &[&Option<SpannedString>]| keys.iter().map(|key| read(key)).collect::<Result<Vec<_>>>();
        let fixed = read_all(&[
            &self.username,
            &self.password,
            &self.bearer,
            &self.header,
            &self.query,
            &self.form,
            &self.value,
        ])?;
        let client = read_all(&[&self.token_url, &self.client_id, &self.client_secret, &self.scope, &self.audience])?;
        let credential = match (&fixed[..], &client[..]) {
            ([None, None, None, None, None, None, None], [Some(url), Some(id), Some(secret), scope, audience]) => {
                let fields = [("scope", scope), ("audience", audience)];
                let fields = fields.into_iter().filter_map(|(name, value)| Some((name, value.clone()?))).collect();
                let client = ClientCredentials::new(url, id, secret, fields).map_err(|error| location.error(error))?;
                let placeholder = Credential::new_bearer("").map_err(|error| location.error(error))?;
                return Ok((placeholder.with_patterns_of(&client.basic), Some(client)));
            }
            _ if client.iter().any(Option::is_some) => {
                Err("client credentials take token_url, client_id and client_secret, and may take scope and audience")
            }
            ([Some(username), Some(password), None, None, None, None, None], _) => {
                Credential::new_basic(username, password)
            }
            ([None, None, Some(token), None, None, None, None], _) => Credential::new_bearer(token),
            ([None, None, None, Some(name), None, None, Some(value)], _) => Credential::new_custom_header(name, value),
            ([None, None, None, None, Some(name), None, Some(value)], _) => Ok(Credential::new_query(name, value)),
            ([None, None, None, None, None, Some(name), Some(value)], _) => Ok(Credential::new_form(name, value)),
            _ => Err("`auth` takes username and password; or bearer; or value with header, query or form; \
                      or token_url, client_id and client_secret"),
        };
        Ok((credential.map_err(|message| location.error(message))?, None))
    }
}

impl ClientCredentials {
    fn new(url: &str, id: &str, secret: &str, fields: Vec<(&'static str, String)>) -> Result<Self, &'static str> {
        // Unlike a base URL, it keeps its query and its trailing slash.
        let token_url = Url::parse(url).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
        });
        // RFC 6749, section 2.3.1, encodes both before it joins them.
        let basic = Credential::new_basic(&url_encode(id).to_string(), &url_encode(secret).to_string())?;
        Ok(Self {
            token_url: token_url.ok_or("`token_url` must be an absolute URL without a user name or password")?,
            client_id: id.into(),
            client_secret: secret.into(),
            basic: basic.with_patterns_of(&Credential::new_query("client_secret", secret)),
            fields,
        })
    }
}
