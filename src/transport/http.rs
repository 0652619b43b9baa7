//! Plain HTTP/1.1, for local use or behind a proxy.

use std::{convert::Infallible, future::poll_fn, net::IpAddr, pin::Pin, sync::Arc};

use bytes::{Bytes, BytesMut};
use futures_util::{FutureExt, StreamExt};
use http::Request;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Body as _, Frame, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use super::socket::Socket;
use crate::{
    endpoint::{AuthenticatedRequest, Body, Endpoint, ListenerKind, RequestReadError, Response},
    runtime::SMALL_BUFFER_BYTES,
    server::RequestBody,
};

/// A notification on `eviction` closes the connection if it is idle.
pub async fn serve_connection(
    socket: Socket,
    endpoint: Arc<Endpoint>,
    listener_kind: ListenerKind,
    address: Option<IpAddr>,
    eviction: &Notify,
) {
    let limits = endpoint.server.get_snapshot().settings.limits.clone();
    let shutdown_token = endpoint.server.shutdown_token.clone();
    let (idle_sender, mut idle_receiver) = watch::channel(false);
    let service = service_fn(move |request| {
        let idle_sender = idle_sender.clone();
        idle_sender.send_replace(false);
        let finish = move |response: Response| {
            idle_sender.send_replace(matches!(response.body(), Body::Whole(_)));
            Ok::<_, Infallible>(response.map(convert_body))
        };
        handle_request(request, endpoint.clone(), listener_kind, address).map(finish).boxed()
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.client_timeout.0)
        .max_buf_size(limits.header_size.0.max(8192))
        .title_case_headers(true)
        .serve_connection(TokioIo::new(socket), service);
    let wait_for_eviction = async {
        loop {
            let is_idle = *idle_receiver.borrow_and_update();
            tokio::select! {
                biased;
                _ = idle_receiver.changed() => {}
                () = eviction.notified(), if is_idle => return,
            }
        }
    };
    let has_ended = tokio::select! {
        biased;
        _ = poll_fn(|context| connection.poll_without_shutdown(context)) => true,
        () = shutdown_token.cancelled() => false,
        () = wait_for_eviction => false,
    };
    if has_ended {
        shutdown_token.run_until_cancelled(connection.into_parts().io.into_inner().shutdown_and_drain()).await;
    } else {
        Pin::new(&mut connection).graceful_shutdown();
        _ = connection.await;
    }
}

async fn handle_request(
    request: Request<Incoming>,
    endpoint: Arc<Endpoint>,
    listener_kind: ListenerKind,
    address: Option<IpAddr>,
) -> Response {
    let (head, body) = request.into_parts();
    let request = match endpoint.authenticate_request(&head, listener_kind, address).await {
        Ok(request) => request,
        Err(response) => return *response,
    };
    let client_timeout = endpoint.server.get_snapshot().settings.limits.client_timeout.0;
    match timeout(client_timeout, read_body(body, &request, &endpoint)).await.unwrap_or(Err(RequestReadError::Timeout))
    {
        Ok(body) => endpoint.handle_request(request, &head, body).await,
        Err(error) => endpoint.reject_unreadable_request(error, Some(&head)),
    }
}

async fn read_body(
    mut body: Incoming,
    request: &AuthenticatedRequest,
    endpoint: &Endpoint,
) -> Result<RequestBody, RequestReadError> {
    let (max_size, content_length) = (request.max_body_size, body.size_hint().exact().map(|length| length as usize));
    let (mut bytes, mut memory) = (BytesMut::new(), None);
    loop {
        let known_length = bytes.len().max(content_length.unwrap_or_default());
        if known_length > max_size.0 {
            return Err(RequestReadError::BodyTooLarge(max_size));
        }
        if known_length > SMALL_BUFFER_BYTES && memory.is_none() {
            memory = Some(endpoint.reserve_body_memory(request, content_length).await?);
            bytes.reserve(known_length - bytes.len());
        }
        match body.frame().await {
            Some(Ok(frame)) => frame.data_ref().into_iter().for_each(|data| bytes.extend_from_slice(data)),
            Some(Err(_)) => return Err(RequestReadError::Malformed("its body is incomplete")),
            None => return Ok(RequestBody { bytes: bytes.freeze(), memory: memory.unwrap_or_default() }),
        }
    }
}

fn convert_body(body: Body) -> UnsyncBoxBody<Bytes, Infallible> {
    match body {
        Body::Whole(bytes) => Full::new(bytes).boxed_unsync(),
        Body::Stream(parts) => StreamBody::new(parts.map(|bytes| Ok(Frame::data(bytes)))).boxed_unsync(),
    }
}
