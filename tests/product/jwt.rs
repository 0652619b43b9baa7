//! Tokens of an external provider.

use std::{
    io::Write,
    sync::{Arc, Mutex},
};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::prelude::*;

use crate::support::*;

const AUDIENCE: &str = "https://example.com/mcp";

struct SigningKey(&'static str, EcdsaKeyPair);

impl SigningKey {
    fn new(id: &'static str) -> Self {
        Self(id, EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    fn to_public_jwk(&self) -> Value {
        let (x, y) = self.1.public_key().as_ref()[1..].split_at(32);
        json!({ "kid": self.0, "kty": "EC", "crv": "P-256", "x": BASE64_URL_SAFE_NO_PAD.encode(x), "y": BASE64_URL_SAFE_NO_PAD.encode(y) })
    }

    fn sign_claims(&self, claims: &Value) -> String {
        let signed = encode_signing_input(json!({ "alg": "ES256", "kid": self.0 }), claims);
        let signature = self.1.sign(&aws_lc_rs::rand::SystemRandom::new(), signed.as_bytes()).unwrap();
        format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
    }
}

fn encode_signing_input(header: Value, claims: &Value) -> String {
    [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".")
}

fn get_unix_time() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

struct JwtFixture {
    daemon: Daemon,
    upstream: MockUpstream,
    provider: MockUpstream,
    /// Null while the provider is down.
    published_keys: Arc<Mutex<Value>>,
}

impl JwtFixture {
    fn new(keys: Value) -> Self {
        let published_keys = Arc::new(Mutex::new(keys));
        let keys = published_keys.clone();
        let provider = MockUpstream::start(move |request: &RecordedRequest, output: &mut dyn Write| {
            let origin = format!("http://{}", request.headers["host"]);
            let metadata = json!({ "issuer": format!("{origin}/realm"), "jwks_uri": format!("{origin}/keys") });
            match (request.target.as_str(), &*keys.lock().unwrap()) {
                ("/realm/.well-known/openid-configuration", _) => {
                    write_response(output, 200, JSON, metadata.to_string())
                }
                ("/keys", keys @ Value::Array(_)) => {
                    write_response(output, 200, JSON, json!({ "keys": keys }).to_string())
                }
                _ => write_response(output, 404, "", ""),
            }
        });
        let upstream = MockUpstream::start(echo_target);
        let access = format!("[server]\nurl = '{AUDIENCE}'\n[access.jwt]\nissuer = '{}/realm'", provider.url);
        let daemon = TestEnvironment::new(
            &(build_basic_config(&upstream) + &declare_tool("add", "method = 'POST'\npath = 'add'") + &access),
        )
        .serve();
        Self { daemon, upstream, provider, published_keys }
    }

    fn build_claims(&self, overrides: Value) -> Value {
        let issuer = format!("{}/realm", self.provider.url);
        let mut claims = json!({ "iss": issuer, "aud": ["x", AUDIENCE], "sub": "a", "exp": get_unix_time() + 600, "scope": "mcp:read" });
        claims.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        claims
    }

    fn build_client(&self, token: &str) -> Client {
        self.daemon.create_client().with_header("Authorization", &format!("Bearer {token}"))
    }
}

#[test]
fn scopes_determine_permissions_and_the_token_is_never_sent_upstream() {
    let key = SigningKey::new("one");
    let fixture = JwtFixture::new(json!([{ "kty": "unheard-of" }, key.to_public_jwk()]));
    let build_client = |overrides| fixture.build_client(&key.sign_claims(&fixture.build_claims(overrides)));
    let metadata = fixture.daemon.at("/.well-known/oauth-protected-resource/mcp").send_http("GET", ()).read_json();
    assert_eq!(metadata["authorization_servers"], json!([format!("{}/realm", fixture.provider.url)]));
    assert_eq!(fixture.daemon.at("/mcp/oauth/register").post_body("{}").status, 404);

    let reader = build_client(json!({})).open_session();
    reader.call_for_data("get", json!({ "id": 1 }));
    assert!(!format!("{:?}", fixture.upstream.get_last_request()).contains("eyJ"));
    for (response, scope) in [
        (reader.send("tools/call", json!({ "name": "add" })), "mcp:read mcp:write"),
        (build_client(json!({ "scope": "mcp:reader" })).send("ping", json!({})), "mcp:read"),
    ] {
        assert_eq!(response.status, 403);
        assert_contains(response.get_header("www-authenticate"), "error=\"insufficient_scope\"");
        assert_contains(response.get_header("www-authenticate"), &format!("scope=\"{scope}\""));
    }
    build_client(json!({ "scope": null, "scp": ["mcp:write"] })).call_for_data("add", json!({}));
    let ping_in_session =
        |overrides| build_client(overrides).with_header("Mcp-Session-Id", reader.get_session_id()).send_ping();
    assert_eq!(
        [ping_in_session(json!({ "exp": get_unix_time() + 999 })), ping_in_session(json!({ "sub": "b" }))],
        [200, 404]
    );
    assert_eq!(fixture.daemon.create_client_with_token(&["own"]).send_ping(), 200);
}

#[test]
fn a_foreign_expired_or_unsigned_token_is_rejected() {
    let key = SigningKey::new("one");
    let fixture = JwtFixture::new(json!([key.to_public_jwk()]));
    let (valid_claims, sign_with) =
        (fixture.build_claims(json!({})), |overrides| key.sign_claims(&fixture.build_claims(overrides)));
    for (token, reason) in [
        (sign_with(json!({ "aud": "https://example.com/other" })), "another audience"),
        (sign_with(json!({ "iss": "https://other.example" })), "another issuer"),
        (sign_with(json!({ "exp": get_unix_time() - 2 })), "has expired"),
        (sign_with(json!({ "nbf": get_unix_time() + 300 })), "not valid yet"),
        (sign_with(json!({ "aud": null })), "needs aud"),
        (sign_with(json!({ "exp": null })), "needs aud, exp"),
        (SigningKey::new("one").sign_claims(&valid_claims), "not signed by the issuer"),
        (encode_signing_input(json!({ "alg": "none" }), &valid_claims) + ".", "not a JWT signed"),
        (encode_signing_input(json!({ "alg": "HS256", "kid": "one" }), &valid_claims) + ".AAAA", "not a JWT signed"),
    ] {
        let response = fixture.build_client(&token).send("ping", json!({}));
        assert_eq!(response.status, 401, "{reason}");
        assert_contains(response.read_text(), reason);
    }
}

#[test]
fn keys_are_cached_and_follow_an_outage_and_a_rotation() {
    let (old, new, fixture) = (SigningKey::new("old"), SigningKey::new("new"), JwtFixture::new(Value::Null));
    let get_status =
        |key: &SigningKey| fixture.build_client(&key.sign_claims(&fixture.build_claims(json!({})))).send_ping();
    assert_eq!(get_status(&old), 503);
    *fixture.published_keys.lock().unwrap() = json!([old.to_public_jwk()]);
    wait_until("the keys are fetched", || get_status(&old) == 200);
    let before = fixture.provider.get_requests().len();
    (0..20).for_each(|_| assert_eq!([get_status(&old), get_status(&new)], [200, 401]));
    assert!(fixture.provider.get_requests().len() - before < 20);
    *fixture.published_keys.lock().unwrap() = json!([new.to_public_jwk()]);
    wait_until("the new key is known", || get_status(&new) == 200);
    assert_eq!(get_status(&old), 401);
}
