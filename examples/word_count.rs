use mcpman::{Context, Error, Server, Tool, Transport};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize, JsonSchema)]
struct Count {
    /// The text to count in.
    text: String,
    /// Count only this word.
    word: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let server = Server::new("word-count", "1.0.0");
    server.add_tool(Tool::new(
        "count_words",
        "Count the words in a text.",
        async |Count { text, word }, _: Context| {
            let is_match = |candidate: &&str| word.as_ref().is_none_or(|word| word == candidate);
            Ok(json!({ "words": text.split_whitespace().filter(is_match).count() }))
        },
    ))?;

    // Behind Apache, pass the socket's path. With no argument, a desktop client can start it.
    match std::env::args().nth(1) {
        Some(socket) => server.serve(Transport::FastCgi(socket)).await,
        None => server.serve(Transport::Stdio).await,
    }
}
