//! Imported schemas are portable across clients, and accept every value that the API accepts.

use super::fixtures::*;
use crate::support::*;

#[test]
fn each_dialect_is_converted_to_standard_json_schema() {
    let cases = [
        (
            json!({ "type": "string", "nullable": true, "enum": ["a"] }),
            json!({ "type": "string", "enum": ["a"], "description": "May be null." }),
        ),
        (json!({ "enum": [1, null] }), json!({ "type": "integer", "description": "One of: 1. May be null." })),
        (
            json!({ "anyOf": [{ "type": "integer" }, { "type": "null" }] }),
            json!({ "type": "integer", "description": "May be null." }),
        ),
        (json!({ "type": "string", "enum": [1, true] }), json!({ "type": "string", "enum": ["1", "true"] })),
        (json!({ "const": "x", "example": "x", "x-mcp-header": "X" }), json!({ "type": "string", "enum": ["x"] })),
        (
            json!({ "type": "number", "minimum": 0, "exclusiveMinimum": true }),
            json!({ "type": "number", "exclusiveMinimum": 0 }),
        ),
        (json!({ "type": "integer", "maximum": u64::MAX }), json!({ "type": "integer", "maximum": u64::MAX as f64 })),
        (json!({ "type": "array", "maxItems": -1 }), json!({ "type": "array", "items": {} })),
        (
            json!({ "type": "array", "prefixItems": [{}], "items": { "type": "string" } }),
            json!({ "type": "array", "items": {} }),
        ),
        (json!({ "pattern": "^\\w{1,64}$" }), json!({ "pattern": "^\\w{1,64}$" })),
        (json!({ "pattern": "^[가-힣]+$" }), json!({ "pattern": "^[가-힣]+$" })),
        (json!({ "pattern": "^(?!a)" }), json!({ "description": "Pattern: ^(?!a)" })),
        (json!({ "pattern": "(a{99}){999}" }), json!({ "description": "Pattern: (a{99}){999}" })),
        (json!({ "maximum": "10", "maxLength": 5.0 }), json!({ "maximum": 10, "maxLength": 5 })),
        (json!(true), json!({})),
    ];
    let fields: Value = cases
        .iter()
        .enumerate()
        .map(|(index, (input_schema, _))| (format!("p{index}"), input_schema.clone()))
        .collect();
    let tools = ImportedApi::new(build_spec_with_body(json!({ "properties": fields }), json!({}))).list_input_schemas();
    for (index, (input_schema, expected)) in cases.iter().enumerate() {
        assert_eq!(&tools["send"]["properties"][format!("p{index}")], expected, "{input_schema}");
    }
}

#[test]
fn all_of_is_merged_and_read_only_properties_are_omitted() {
    let base = json!({ "required": ["id", "name"], "properties": { "id": { "readOnly": true }, "name": { "type": "string" } } });
    let extension = json!({ "properties": { "name": { "maxLength": 3 }, "required": { "type": "boolean" } } });
    let api = ImportedApi::new(build_spec_with_body(
        json!({ "allOf": [build_schema_reference("Base"), extension] }),
        json!({ "Base": base }),
    ));
    assert_eq!(api.call_tool(&["send", "name=Rex", "required=true"]).body, r#"{"name":"Rex","required":true}"#);
    api.assert_invalid_arguments(&["send"]);
    api.assert_invalid_arguments(&["send", "name=Rexx"]);
    api.assert_invalid_arguments(&["send", "name=Rex", "id=1"]);
}

#[test]
fn a_body_that_is_not_a_fixed_set_of_fields_is_one_argument() {
    let branch = |name: &str| json!({ "type": "object", "properties": { name: { "type": "integer" } } });
    let map = json!({ "properties": { "cat": {} }, "additionalProperties": { "type": "integer" } });
    for schema in [json!({ "oneOf": [branch("cat"), branch("dog")] }), map] {
        let api = ImportedApi::new(build_spec_with_body(schema, json!({})));
        assert_eq!(api.list_input_schemas()["send"]["required"], json!(["body"]));
        assert_eq!(api.call_tool(&["send", r#"body={"dog":1}"#]).body, r#"{"dog":1}"#);
        api.assert_invalid_arguments(&["send", r#"body={"cat":"x","dog":"y"}"#]);
    }
}

#[test]
fn recursion_is_inlined_to_a_small_depth_and_deeper_values_still_pass() {
    let node = json!({ "required": ["n"], "properties": { "n": { "type": "integer" }, "next": build_schema_reference("Node") } });
    let api = ImportedApi::new(build_spec_with_body(build_schema_reference("Node"), json!({ "Node": node })));
    assert!(api.list_input_schemas()["send"].to_string().len() < 500);
    api.assert_invalid_arguments(&["send", "n=1", r#"next={"n":"two"}"#]);
    let deep = r#"{"n":2,"next":{"n":3,"next":{"n":4,"next":{"n":5}}}}"#;
    assert_contains(api.call_tool(&["send", "n=1", &format!("next={deep}")]).body, deep);
}

#[test]
fn a_password_argument_is_masked_in_the_log() {
    let api = ImportedApi::new(build_spec_with_body(
        json!({ "properties": { "pin": { "type": "string", "format": "password" } } }),
        json!({}),
    ));
    let daemon = api.environment.serve();
    daemon.create_client_with_token(&["writer", "--write"]).call_for_data("send", json!({ "pin": "open sesame" }));
    assert!(!daemon.wait_for_log("pin").contains("sesame"));
}
