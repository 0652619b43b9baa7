//! Prompts.

use mcpman::{Content, Contents, Context, Error, NoArguments, Prompt, Server, Turn};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{PNG, input::build_field_elicitation};

#[derive(Deserialize, JsonSchema)]
struct PairArguments {
    /// The first value.
    arg1: String,
    /// The second value.
    arg2: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct EmbedArguments {
    resource_uri: String,
}

fn build_user_turn(text: impl Into<String>) -> Turn {
    Turn::user(Content::text(text))
}

pub fn add_prompts(server: &Server) -> Result<(), Error> {
    server.add_prompt(Prompt::new("test_simple_prompt", "Takes no arguments.", async |_: NoArguments, _| {
        Ok(vec![build_user_turn("This is a simple prompt for testing.")])
    }))?;
    let with_arguments =
        Prompt::new("test_prompt_with_arguments", "Repeats two values.", async |PairArguments { arg1, arg2 }, _| {
            Ok(vec![build_user_turn(format!("Prompt with arguments: arg1='{arg1}', arg2='{arg2}'"))])
        });
    server.add_prompt(with_arguments.complete(|_, prefix| {
        ["paris", "park", "party"].into_iter().filter(|word| word.starts_with(prefix)).map(Into::into).collect()
    }))?;
    server.add_prompt(Prompt::new(
        "test_prompt_with_embedded_resource",
        "Embeds a resource.",
        async |EmbedArguments { resource_uri }, _| {
            let resource =
                Content::resource(resource_uri, Contents::text("text/plain", "Embedded resource content for testing."));
            Ok(vec![Turn::user(resource), build_user_turn("Please process the embedded resource above.")])
        },
    ))?;
    server.add_prompt(Prompt::new("test_prompt_with_image", "Shows an image.", async |_: NoArguments, _| {
        Ok(vec![Turn::user(Content::image("image/png", PNG)), build_user_turn("Please analyze the image above.")])
    }))?;
    server.add_prompt(Prompt::new(
        "test_input_required_result_prompt",
        "Requests client input.",
        async |_: NoArguments, context: Context| {
            let response = context.ask(
                "user_context",
                build_field_elicitation("What context should the prompt use?", "context", "string"),
            )?;
            Ok(vec![build_user_turn(format!("Use this context: {}", response["content"]["context"]))])
        },
    ))
}
