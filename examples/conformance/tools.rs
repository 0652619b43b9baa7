//! Tools that request no client input.

use std::time::Duration;

use mcpman::{Content, Contents, Context, Error, Level, NoArguments, Prompt, Server, Tool};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::PNG;

/// Two samples of silence.
const WAV: &[u8] =
    b"RIFF\x26\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x40\x1f\0\0\x40\x1f\0\0\x01\0\x08\0data\x02\0\0\0\x80\x80";
const NOTIFICATION_INTERVAL: Duration = Duration::from_millis(50);

pub fn add_tools(server: &Server) -> Result<(), Error> {
    add_content(server)?;
    add_notifications(server)?;
    add_changes(server)?;
    add_raw_schemas(server)
}

fn add_content(server: &Server) -> Result<(), Error> {
    let image = || Content::image("image/png", PNG);
    let embedded = |uri, media_type, text| Content::resource(uri, Contents::text(media_type, text));
    let mixed = embedded("test://mixed-content-resource", "application/json", r#"{"test":"data","value":123}"#);
    let link = Content::link("test://static-text", "static-text")
        .annotations(json!({ "audience": ["user"], "priority": 0.5 }));
    for (name, content) in [
        ("test_simple_text", vec![Content::text("This is a simple text response for testing.")]),
        ("test_image_content", vec![image()]),
        ("test_audio_content", vec![Content::audio("audio/wav", WAV)]),
        (
            "test_embedded_resource",
            vec![embedded("test://embedded-resource", "text/plain", "This is an embedded resource content.")],
        ),
        ("test_multiple_content_types", vec![Content::text("Multiple content types test:"), image(), mixed]),
        ("test_resource_link", vec![link]),
    ] {
        server.add_tool(Tool::new(name, "Returns fixed content.", move |_: NoArguments, _| {
            std::future::ready(Ok(content.clone()))
        }))?;
    }
    server.add_tool(Tool::new("test_error_handling", "Always fails.", async |_: NoArguments, _| {
        Err::<String, _>(Error::new("This tool intentionally returns an error for testing"))
    }))
}

fn add_notifications(server: &Server) -> Result<(), Error> {
    for name in ["test_tool_with_logging", "test_logging_tool"] {
        server.add_tool(Tool::new(name, "Logs three messages.", async |_: NoArguments, context: Context| {
            for message in ["Tool execution started", "Tool processing data", "Tool execution completed"] {
                context.log(Level::Info, message).await;
                sleep(NOTIFICATION_INTERVAL).await;
            }
            Ok("Logged three messages.")
        }))?;
    }
    server.add_tool(Tool::new(
        "test_tool_with_progress",
        "Reports progress.",
        async |_: NoArguments, context: Context| {
            for progress in [0.0, 50.0, 100.0] {
                context.progress(progress, Some(100.0), None).await;
                sleep(NOTIFICATION_INTERVAL).await;
            }
            Ok("Reached 100.")
        },
    ))
}

fn add_changes(server: &Server) -> Result<(), Error> {
    type Change = fn(&Server) -> Result<(), Error>;
    let changes: [(&str, Change); 3] = [
        ("test_trigger_tool_change", |server| {
            let extra = Tool::new("extra", "Added and removed alternately.", async |_: NoArguments, _| Ok("Here."));
            server.remove_tool("extra").or_else(|_| server.add_tool(extra))
        }),
        ("test_trigger_prompt_change", |server| {
            let extra =
                Prompt::new("extra", "Added and removed alternately.", async |_: NoArguments, _| Ok(Vec::new()));
            server.remove_prompt("extra").or_else(|_| server.add_prompt(extra))
        }),
        ("test_trigger_resource_update", |server| {
            server.resource_updated("test://watched-resource");
            Ok(())
        }),
    ];
    for (name, change) in changes {
        let changed = server.clone();
        let handler = move |_: NoArguments, _| std::future::ready(change(&changed).map(|()| "Changed."));
        server.add_tool(Tool::new(name, "Changes the catalog.", handler))?;
    }
    Ok(())
}

fn add_raw_schemas(server: &Server) -> Result<(), Error> {
    let text = json!({ "type": "string" });
    let all_keywords_schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": { "address": { "$anchor": "addressDef", "type": "object", "properties": { "street": text, "city": text } } },
        "properties": {
            "name": text,
            "address": { "$ref": "#/$defs/address" },
            "contactMethod": { "type": "string", "enum": ["phone", "email"] },
            "phone": text,
            "email": text,
        },
        "allOf": [{ "anyOf": [{ "required": ["phone"] }, { "required": ["email"] }] }],
        "if": { "properties": { "contactMethod": { "const": "phone" } }, "required": ["contactMethod"] },
        "then": { "required": ["phone"] },
        "else": { "required": ["email"] },
        "additionalProperties": false,
    });
    let header_schema = json!({
        "type": "object",
        "properties": { "region": { "type": "string", "x-mcp-header": "Region" } },
        "required": ["region"],
    });
    for (name, schema) in [("json_schema_2020_12_tool", all_keywords_schema), ("test_custom_header", header_schema)] {
        server.add_tool(Tool::with_schema(name, "Echoes its arguments.", schema, async |arguments: Value, _| {
            Ok(arguments)
        }))?;
    }
    Ok(())
}
