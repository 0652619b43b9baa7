//! Resources.

use mcpman::{Contents, Error, NoArguments, Resource, Server};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::PNG;

#[derive(Deserialize, JsonSchema)]
struct TemplateArguments {
    id: String,
}

pub fn add_resources(server: &Server) -> Result<(), Error> {
    for (name, contents) in [
        ("static-text", Contents::text("text/plain", "This is the content of the static text resource.")),
        ("static-binary", Contents::bytes("image/png", PNG)),
        ("watched-resource", Contents::text("text/plain", "Subscribe to this.")),
    ] {
        let read = move |_: NoArguments, _| std::future::ready(Ok(contents.clone()));
        server.add_resource(Resource::new(&format!("test://{name}"), name, "Fixed contents.", read))?;
    }
    let template = Resource::new(
        "test://template/{id}/data",
        "template",
        "Data for an ID.",
        async |TemplateArguments { id }, _| {
            let data = json!({ "id": id, "templateTest": true, "data": format!("Data for ID: {id}") });
            Ok(Contents::text("application/json", data.to_string()))
        },
    );
    server.add_resource(template.mime_type("application/json"))
}
