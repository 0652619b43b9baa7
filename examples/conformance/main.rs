//! The server that `@modelcontextprotocol/conformance` expects, built on the public API alone.
//!
//! Usage: `conformance --fastcgi PATH | --http HOST:PORT | --stdio`

mod input;
mod prompts;
mod resources;
mod tools;

use mcpman::{Error, Server, Transport};

/// One red pixel.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x02\0\0\0\x90wS\xde\
    \0\0\0\x0cIDATx\x9cc\xf8\xcf\xc0\0\0\x03\x01\x01\0\xc9\xfe\x92\xef\0\0\0\0IEND\xaeB`\x82";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let mut arguments = std::env::args().skip(1);
    let transport = match (arguments.next().as_deref(), arguments.next()) {
        (Some("--fastcgi"), Some(path)) => Transport::FastCgi(path),
        (Some("--http"), Some(address)) => Transport::Http(address),
        (Some("--stdio"), None) => Transport::Stdio,
        _ => return Err(Error::new("usage: conformance --fastcgi PATH | --http HOST:PORT | --stdio")),
    };
    let state = tempfile::tempdir()?;
    let server = Server::new("mcpman-conformance", env!("CARGO_PKG_VERSION")).anonymous().state_dir(&state);
    tools::add_tools(&server)?;
    input::add_input_tools(&server)?;
    resources::add_resources(&server)?;
    prompts::add_prompts(&server)?;
    server.serve(transport).await
}
