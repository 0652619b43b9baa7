//! Loads a spec, as JSON or YAML, from a file or a URL.

use anyhow::{Result, bail, ensure};
use http::HeaderMap;
use serde_json::Value;
use url::Url;

use super::{bundle::bundle_files, files::SpecFiles, values::get_scalar_text};

pub struct Spec {
    pub root: Value,
    pub size_bytes: usize,
    /// The download URL, against which a relative server URL is resolved.
    pub url: Option<Url>,
    pub is_swagger: bool,
}

impl Spec {
    /// `headers` are sent with each download.
    pub fn load(path_or_url: &str, headers: HeaderMap) -> Result<Self> {
        let (mut files, mut root) = SpecFiles::open(path_or_url, headers)?;
        let is_swagger = match (get_scalar_text(&root["swagger"]), get_scalar_text(&root["openapi"])) {
            (_, Some(version)) if version.starts_with("3.") => false,
            (Some(version), None) if version == "2.0" || version == "2" => true,
            (None, None) => bail!("this is not an OpenAPI spec: it has no `openapi` or `swagger` version at the top"),
            _ => bail!("the spec's version is not Swagger 2.0 or OpenAPI 3"),
        };
        ensure!(root["paths"].is_object(), "the spec has no `paths`, so it defines no operations");
        bundle_files(&mut root, &mut files);
        let url = Some(files.root_url).filter(|url| url.scheme() != "file");
        Ok(Self { root, size_bytes: files.total_bytes, url, is_swagger })
    }
}
