//! Builds specs and imports them.

use crate::support::*;

/// The tools generated from a spec, with a mock upstream that echoes requests.
pub struct ImportedApi {
    pub environment: TestEnvironment,
    pub upstream: MockUpstream,
    /// The standard error of `init`.
    pub init_stderr: String,
}

pub fn build_spec(paths: Value, components: Value) -> Value {
    json!({ "openapi": "3.0.3", "info": { "title": "Test", "version": "1" }, "paths": paths, "components": components })
}

/// Returns a spec whose only operation, `send`, takes a JSON body with this `schema`.
pub fn build_spec_with_body(schema: Value, schemas: Value) -> Value {
    let body = json!({ "required": true, "content": { "application/json": { "schema": schema } } });
    build_spec(
        json!({ "/send": { "post": { "operationId": "send", "requestBody": body } } }),
        json!({ "schemas": schemas }),
    )
}

pub fn build_schema_reference(schema: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{schema}") })
}

/// Runs `init openapi`, and saves its standard output as the configuration.
pub fn run_init(spec: impl ToString, flags: &[&str]) -> (TestEnvironment, CommandOutput) {
    let environment = TestEnvironment::new("");
    environment.write("spec", spec.to_string());
    let output = environment.run(&[&["init", "openapi", "spec"], flags].concat());
    environment.write("mcpman.toml", &output.stdout);
    (environment, output)
}

impl ImportedApi {
    #[track_caller]
    pub fn new(spec: impl ToString) -> Self {
        Self::with_flags(spec, &["--write"])
    }

    #[track_caller]
    pub fn with_flags(spec: impl ToString, flags: &[&str]) -> Self {
        let upstream = MockUpstream::start(echo_target);
        let (environment, output) = run_init(spec, &[&["--url", &format!("{}/v1/", upstream.url)], flags].concat());
        assert_eq!(output.code, 0, "{}", output.stderr);
        Self { environment, upstream, init_stderr: output.stderr }
    }

    /// Returns the input schemas by tool name, without the journal's tool, and asserts that `check` prints no warning.
    #[track_caller]
    pub fn list_input_schemas(&self) -> serde_json::Map<String, Value> {
        let check_output = self.environment.run(&["check"]);
        assert_eq!((check_output.code, check_output.stderr.as_str()), (0, ""));
        let list: Value = serde_json::from_str(&self.environment.run_expect_success(&["tools", "--json"])).unwrap();
        let parse_entry = |tool: &Value| (tool["name"].as_str().unwrap().into(), tool["inputSchema"].clone());
        let tools = list["tools"].as_array().unwrap().iter();
        tools.filter(|tool| tool["name"] != "list_changes").map(parse_entry).collect()
    }

    pub fn list_tool_names(&self) -> Vec<String> {
        self.list_input_schemas().keys().cloned().collect()
    }

    #[track_caller]
    pub fn call_tool(&self, call: &[&str]) -> RecordedRequest {
        self.environment.run_expect_success(&[&["call", "--yes"], call].concat());
        self.upstream.get_last_request()
    }

    #[track_caller]
    pub fn assert_invalid_arguments(&self, call: &[&str]) {
        assert_contains(self.environment.run_expect_failure(&[&["call"], call].concat()), "Invalid arguments");
    }
}
