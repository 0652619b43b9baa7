//! The small REST API that the demo serves.

use std::{convert::Infallible, io, net::SocketAddr, sync::Arc};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[derive(serde::Serialize)]
pub struct Entity {
    pub id: u32,
    pub name: &'static str,
    pub summary: String,
}

pub type Entities = Arc<Mutex<Vec<Entity>>>;

const ENTITIES: [(u32, &str, &str); 4] = [
    (451, "H.264", "A video compression standard"),
    (452, "AAC", "A lossy audio compression standard"),
    (453, "FFmpeg", "Records, converts and streams audio and video"),
    (454, "SMPTE ST 2110", "Professional media over managed IP networks"),
];

pub fn create_entities() -> Entities {
    Arc::new(Mutex::new(ENTITIES.map(|(id, name, summary)| Entity { id, name, summary: summary.into() }).into()))
}

pub async fn start_server(entities: Entities) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let entities = entities.clone();
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(handle_request(&request, &mut entities.lock())))
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    Ok(address)
}

fn handle_request(request: &Request<Incoming>, entities: &mut Vec<Entity>) -> Response<Full<Bytes>> {
    let body: Option<Value> = match request.uri().path().strip_prefix("/entities/") {
        Some(requested_id) => {
            let index = entities.iter().position(|entity| requested_id.parse() == Ok(entity.id));
            let is_deletion = request.method() == Method::DELETE;
            index.map(|index| if is_deletion { json!(entities.remove(index)) } else { json!(entities[index]) })
        }
        None => {
            let mut query = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
            let search = query.find(|(name, _)| name == "search").unwrap_or_default().1.to_lowercase();
            Some(json!(Vec::from_iter(entities.iter().filter(|entity| entity.name.to_lowercase().contains(&search)))))
        }
    };
    let status = if body.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
    let mut response = Response::new(body.unwrap_or(json!({ "message": "No entity has that ID." })).to_string().into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    response
}
