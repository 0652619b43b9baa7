//! `upload_media` and `update_media`.

use std::sync::Arc;

use base64::prelude::*;
use http::{HeaderMap, HeaderValue, header};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;
use url::Url;

use super::{
    download::{download_file, parse_file_url},
    fields::{MEDIA_FIELDS, iter_names, select_arguments},
    plan::{Kind, Plan, Step, Target},
};
use crate::{
    catalog::{Context, Error},
    source::wordpress::{
        client::{Client, RequestBody, Site},
        values::{get_id, get_text},
    },
};

const ROUTE: &str = "wp/v2/media";

enum FileOrigin<'a> {
    Base64(&'a str),
    Url(Url),
}

fn select_origin(arguments: &Value) -> Result<FileOrigin<'_>, Error> {
    match (arguments["base64"].as_str(), arguments["url"].as_str(), arguments["file"]["download_url"].as_str()) {
        (Some(text), None, None) => Ok(FileOrigin::Base64(text)),
        (None, Some(url), None) | (None, None, Some(url)) => parse_file_url(url).map(FileOrigin::Url),
        _ => Err(Error::bad_arguments("Invalid arguments: pass exactly one of `base64`, `url` and `file`.")),
    }
}

pub async fn plan_upload(_: &Client, arguments: &Value) -> Result<Plan, Error> {
    build_file_headers(arguments)?;
    let origin = match select_origin(arguments)? {
        // The query of a download link is often a secret.
        FileOrigin::Url(url) => format!(" from {}", url.host_str().unwrap_or_default()),
        FileOrigin::Base64(_) => String::new(),
    };
    let name = format!("the file {}{origin}", get_text(&arguments["filename"]));
    Ok(Plan::from_step(
        "Upload",
        Step::new_creation(Kind::Media, ROUTE, name, select_arguments(arguments, &["alt_text"])),
    ))
}

/// Returns the body of the request that `plan_upload` planned, and the permit to keep it in memory.
pub async fn load_file(
    site: &Site,
    context: &Context,
    arguments: &Value,
) -> Result<(RequestBody, Arc<OwnedSemaphorePermit>), Error> {
    let (max_size, permit) =
        (site.upstream.limits.request_size, context.acquire_permit(&site.upload_permits).await?.into());
    let bytes = match select_origin(arguments)? {
        FileOrigin::Url(url) => download_file(&site.upstream, context, &permit, url).await?,
        FileOrigin::Base64(text) => {
            let mut text = text.split_once(";base64,").map_or(text, |(_, data)| data).to_owned();
            let decode = move || {
                text.retain(|c| !c.is_ascii_whitespace() && c != '=');
                BASE64_STANDARD_NO_PAD.decode(text)
            };
            let result = context.run_blocking(move |_| decode()).await;
            result.map_err(|_| Error::bad_arguments("Invalid arguments: `base64` is not valid Base64."))?
        }
    };
    match bytes.len() {
        0 => Err(Error::bad_arguments("The file is empty.")),
        length if length > max_size.0 => {
            Err(Error::bad_arguments(format!("The file is too large: the limit is {max_size}.")))
        }
        _ => Ok((RequestBody { headers: build_file_headers(arguments)?, bytes }, permit)),
    }
}

fn build_file_headers(arguments: &Value) -> Result<HeaderMap, Error> {
    let filename = get_text(&arguments["filename"]);
    let is_plain_name = !filename.contains(|c: char| c.is_control() || "/\\\";".contains(c));
    // WordPress decides by the extension whether it accepts a file.
    let media_type = mime_guess::from_path(filename).first_or_octet_stream();
    if !is_plain_name || std::path::Path::new(filename).extension().is_none() {
        let message = "Invalid arguments: `filename` must be a name with an extension, such as photo.jpg, not a path.";
        return Err(Error::bad_arguments(message));
    }
    // WordPress accepts these from an editor, and a script on the site's origin acts as whoever opens it.
    if matches!(media_type.subtype().as_str(), "html" | "xhtml" | "javascript") {
        return Err(Error::bad_arguments(
            "HTML and JavaScript files cannot be uploaded: they would run as part of the site.",
        ));
    }
    let disposition = format!("attachment; filename=\"{filename}\"");
    let to_header = |text: &str| HeaderValue::from_bytes(text.as_bytes()).map_err(Error::other);
    Ok(HeaderMap::from_iter([
        (header::CONTENT_TYPE, to_header(media_type.essence_str())?),
        (header::CONTENT_DISPOSITION, to_header(&disposition)?),
    ]))
}

pub async fn plan_update(client: &Client, arguments: &Value) -> Result<Plan, Error> {
    let new = select_arguments(arguments, &MEDIA_FIELDS);
    if new.is_empty() {
        return Err(Error::bad_arguments("Invalid arguments: pass at least one field to change."));
    }
    let target = Target { kind: Kind::Media, route: ROUTE.into(), id: get_id(arguments) };
    let query = target.build_query(iter_names(&new).chain(target.get_name_fields()));
    let file = client.get_optional(&target.get_item_route(), &query).await?;
    let file =
        file.ok_or_else(|| Error::not_found(format!("No file has the ID {}; search_media lists them.", target.id)))?;
    Ok(Plan::from_step("Update", Step::new_update(target, &file, new)))
}
