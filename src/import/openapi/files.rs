//! Reads the files of a spec. A spec is untrusted, so it can name only files under its own directory or URL.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use http::HeaderMap;
use serde_json::Value;
use url::Url;

use super::syntax::parse_document;
use crate::{
    config::read_text_file,
    http_client::BlockingClient,
    import::{base_url::is_remote_plain_http, fetch},
};

const MAX_TOTAL_BYTES: usize = 128 << 20;

pub struct SpecFiles {
    /// Has the scheme `file` for a local spec.
    pub root_url: Url,
    pub total_bytes: usize,
    origin: Origin,
}

enum Origin {
    /// Without symbolic links.
    Directory(PathBuf),
    /// The client refuses every other host, so the headers cannot reach one.
    Server(BlockingClient, HeaderMap),
}

impl SpecFiles {
    /// Also returns the root document.
    pub fn open(path_or_url: &str, headers: HeaderMap) -> Result<(Self, Value)> {
        let (root_url, origin, text);
        if let Some(url) = Url::parse(path_or_url).ok().filter(|url| matches!(url.scheme(), "http" | "https")) {
            ensure!(headers.is_empty() || !is_remote_plain_http(&url), "--header needs an https:// URL");
            let client = fetch::create_http_client(&url);
            text = download_text(&client, &url, &headers).context("cannot download the spec")?;
            (root_url, origin) = (url, Origin::Server(client, headers));
        } else {
            ensure!(headers.is_empty(), "--header is sent to download a spec, so it needs a URL");
            text = read_text_file(Path::new(path_or_url)).with_context(|| format!("cannot read {path_or_url}"))?;
            let path = std::path::absolute(path_or_url)?;
            let directory = path.parent().unwrap_or(&path).canonicalize()?;
            let url = Url::from_file_path(directory.join(path.file_name().unwrap_or_default()));
            (root_url, origin) =
                (url.map_err(|()| anyhow!("cannot resolve {path_or_url}"))?, Origin::Directory(directory));
        }
        Ok((Self { root_url, total_bytes: text.len(), origin }, parse_document(&text)?))
    }

    pub fn read_document(&mut self, url: &Url) -> Result<Value> {
        const OUTSIDE: &str = "it is outside the spec's directory";
        ensure!(self.total_bytes < MAX_TOTAL_BYTES, "the spec's files exceed {MAX_TOTAL_BYTES} bytes");
        // A server may decode a slash or a dot before it resolves the path.
        let is_encoded = ["%2f", "%5c", "%2e", "..;"].iter().any(|text| url.path().to_lowercase().contains(text));
        ensure!(url.as_str().starts_with(self.root_url.join(".")?.as_str()) && !is_encoded, OUTSIDE);
        let is_spec_file = [".json", ".yaml", ".yml"].iter().any(|extension| url.path().ends_with(extension));
        ensure!(is_spec_file && url.query().is_none(), "it is not a .json, .yaml or .yml file");
        let text = match &self.origin {
            Origin::Server(client, headers) => download_text(client, url, headers)?,
            Origin::Directory(directory) => {
                let path = url.to_file_path().map_err(|()| anyhow!(OUTSIDE))?.canonicalize()?;
                ensure!(path.starts_with(directory) && path.is_file(), OUTSIDE);
                read_text_file(&path)?
            }
        };
        self.total_bytes += text.len();
        parse_document(&text)
    }
}

fn download_text(client: &BlockingClient, url: &Url, headers: &HeaderMap) -> Result<String> {
    let response = client.get(url, headers.clone())?;
    let status = response.status();
    ensure!(!matches!(status.as_u16(), 401 | 403), "the server returned status {status}; pass a valid --header");
    fetch::decode_response_body(&response)
}
