//! Tools that request input from the client. Each handler serves every revision.

use mcpman::{Context, Error, Input, NoArguments, Server, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize, JsonSchema)]
struct SamplingArguments {
    prompt: String,
}

#[derive(Deserialize, JsonSchema)]
struct ElicitationArguments {
    message: String,
}

pub fn build_field_elicitation(message: &str, name: &str, json_type: &str) -> Input {
    Input::elicit(
        message,
        json!({ "type": "object", "properties": { name: { "type": json_type } }, "required": [name] }),
    )
}

fn build_name_elicitation() -> Input {
    build_field_elicitation("What is your name?", "name", "string")
}

fn build_sampling_request(text: &str) -> Input {
    Input::sample(
        json!({ "messages": [{ "role": "user", "content": { "type": "text", "text": text } }], "maxTokens": 100 }),
    )
}

fn elicit_form(context: &Context, message: &str, schema: Value) -> Result<String, Error> {
    let response = context.ask("form", Input::elicit(message, schema))?;
    Ok(format!(
        "Elicitation completed: action={}, content={}",
        response["action"].as_str().unwrap_or_default(),
        response["content"]
    ))
}

pub fn add_input_tools(server: &Server) -> Result<(), Error> {
    server.add_tool(Tool::new(
        "test_sampling",
        "Sends a sampling request.",
        async |SamplingArguments { prompt }, context: Context| {
            Ok(format!("LLM response: {}", context.ask("model", build_sampling_request(&prompt))?["content"]["text"]))
        },
    ))?;
    server.add_tool(Tool::new(
        "test_elicitation",
        "Sends an elicitation request.",
        async |ElicitationArguments { message }, context: Context| {
            let properties = json!({ "username": { "type": "string" }, "email": { "type": "string" } });
            elicit_form(
                &context,
                &message,
                json!({ "type": "object", "properties": properties, "required": ["username", "email"] }),
            )
        },
    ))?;

    let add_tool = |name: &str, handler: fn(&Context) -> Result<String, Error>| {
        server.add_tool(Tool::new(name, "Requests client input.", move |_: NoArguments, context| async move {
            handler(&context)
        }))
    };
    add_tool("test_elicitation_sep1034_defaults", |context| {
        elicit_form(context, "Check these.", build_defaults_schema())
    })?;
    add_tool("test_elicitation_sep1330_enums", |context| elicit_form(context, "Choose.", build_enums_schema()))?;
    for name in ["test_input_required_result_elicitation", "test_streaming_elicitation"] {
        add_tool(name, |context| {
            Ok(format!(
                "Hello, {}!",
                context.ask("user_name", build_name_elicitation())?["content"]["name"].as_str().unwrap_or("you")
            ))
        })?;
    }
    for name in ["test_input_required_result_sampling", "test_missing_capability"] {
        add_tool(name, |context| {
            Ok(context.ask("capital_question", build_sampling_request("What is the capital of France?"))?["content"]
                .to_string())
        })?;
    }
    add_tool("test_input_required_result_list_roots", |context| {
        Ok(context.ask("client_roots", Input::roots())?["roots"].to_string())
    })?;
    for name in ["test_input_required_result_request_state", "test_input_required_result_tampered_state"] {
        add_tool(name, |context| {
            Ok(format!(
                "state-ok: {}",
                context.ask("confirm", build_field_elicitation("Please confirm", "ok", "boolean"))?
            ))
        })?;
    }
    add_tool("test_input_required_result_multi_round", |context| {
        let name = context.ask("step1", build_name_elicitation())?;
        let color = context.ask("step2", build_field_elicitation("What is your favorite color?", "color", "string"))?;
        Ok(format!("{} likes {}", name["content"]["name"], color["content"]["color"]))
    })?;
    add_tool("test_input_required_result_multiple_inputs", |context| {
        Ok(json!(context.ask_all(build_all_inputs())?).to_string())
    })?;
    add_tool("test_input_required_result_capabilities", |context| {
        Ok(json!(context.ask_all(build_all_inputs().into_iter().filter(|(_, input)| context.can_ask(input)))?)
            .to_string())
    })
}

fn build_all_inputs() -> [(&'static str, Input); 3] {
    [
        ("user_name", build_name_elicitation()),
        ("greeting", build_sampling_request("Generate a greeting")),
        ("client_roots", Input::roots()),
    ]
}

fn build_defaults_schema() -> Value {
    json!({ "type": "object", "properties": {
        "name": { "type": "string", "default": "John Doe" },
        "age": { "type": "integer", "default": 30 },
        "score": { "type": "number", "default": 95.5 },
        "status": { "type": "string", "enum": ["active", "inactive", "pending"], "default": "active" },
        "verified": { "type": "boolean", "default": true },
    } })
}

fn build_enums_schema() -> Value {
    let untitled = json!({ "type": "string", "enum": ["option1", "option2", "option3"] });
    let titled: Value =
        (1..=3).map(|n| json!({ "const": format!("value{n}"), "title": format!("Choice {n}") })).collect();
    json!({ "type": "object", "properties": {
        "untitledSingle": untitled,
        "titledSingle": { "type": "string", "oneOf": titled },
        "legacyEnum": { "type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"] },
        "untitledMulti": { "type": "array", "items": untitled },
        "titledMulti": { "type": "array", "items": { "anyOf": titled } },
    } })
}
