//! One connection from Apache or nginx, and its requests in sequence.

use std::{
    cell::Cell,
    io::{self, IoSlice},
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use futures_util::StreamExt;
use tokio::{
    io::AsyncWriteExt,
    sync::Notify,
    time::{Instant, Sleep, sleep},
};
use tokio_util::codec::FramedRead;

use super::{
    assembler::{Assembler, Event},
    cgi::{self, RequestHead},
    record::{self, EndStatus, MAX_CONTENT_BYTES, Record, RecordDecoder},
};
use crate::{
    config::limits::{ByteLimit, Limits},
    endpoint::{AuthenticatedRequest, Body, Endpoint, ListenerKind, RequestReadError, Response},
    runtime::SMALL_BUFFER_BYTES,
    server::RequestBody,
    transport::socket::Socket,
};

thread_local! {
    static IS_RECEIVING_REQUEST: Cell<bool> = const { Cell::new(false) };
}

/// Runs when the event loop is about to park. Apache sends each request in five writes, and a wake-up for each costs
/// more than the request itself. The shortest possible sleep, about 50 µs, lets the rest arrive.
pub fn delay_to_coalesce_reads() {
    if IS_RECEIVING_REQUEST.take() {
        std::thread::sleep(Duration::from_nanos(1));
    }
}

/// A notification on `eviction` closes the connection if it is idle. At shutdown, this returns the socket between two
/// requests, with nothing of the next one read.
pub async fn serve_connection(socket: Socket, endpoint: Arc<Endpoint>, eviction: &Notify) -> Option<Socket> {
    let mut connection =
        Connection { records: FramedRead::with_capacity(socket, RecordDecoder, 4096), assembler: Assembler::default() };
    match connection.serve_requests(&endpoint, eviction).await {
        Ok(EndReason::Shutdown) => return Some(connection.records.into_inner()),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            log::warn!("closed a connection on the FastCGI socket: {error}")
        }
        _ => {}
    }
    None
}

struct Connection {
    records: FramedRead<Socket, RecordDecoder>,
    assembler: Assembler,
}

enum EndReason {
    Closed,
    Shutdown,
}

enum Received {
    Request(AuthenticatedRequest, Box<RequestHead>, RequestBody),
    /// The body was read to its end, so the connection can be reused.
    Rejected(Response),
    /// Input is still to come, so the connection must be closed.
    RejectedEarly(Response),
    Aborted,
}

impl Connection {
    async fn serve_requests(&mut self, endpoint: &Arc<Endpoint>, eviction: &Notify) -> io::Result<EndReason> {
        let mut shutdown = pin!(endpoint.server.shutdown_token.cancelled());
        let mut deadline = pin!(sleep(endpoint.server.get_snapshot().settings.limits.client_timeout.0));
        // A new connection is not idle: its first request may be unread only because no readiness event has come yet.
        let mut is_reused = false;
        loop {
            let snapshot = endpoint.server.get_snapshot();
            while self.assembler.is_idle() {
                let is_between_requests = self.records.read_buffer().is_empty();
                if is_between_requests && endpoint.server.shutdown_token.is_cancelled() {
                    return Ok(EndReason::Shutdown);
                }
                tokio::select! {
                    biased;
                    record = self.records.next() => drop(self.process_record(record, &snapshot.settings.limits).await?),
                    () = &mut shutdown, if is_between_requests => {}
                    () = eviction.notified(), if is_between_requests && is_reused => return Ok(EndReason::Closed),
                    () = &mut deadline => return Ok(EndReason::Closed),
                }
            }
            let snapshot = endpoint.server.get_snapshot();
            let limits = &snapshot.settings.limits;
            deadline.as_mut().reset(Instant::now() + limits.client_timeout.0);
            IS_RECEIVING_REQUEST.set(true);
            let received = self.receive_request(endpoint, limits, deadline.as_mut()).await?;
            IS_RECEIVING_REQUEST.set(false);
            let response = match received {
                Received::Request(request, head, body) => {
                    self.run_unless_aborted(endpoint.handle_request(request, &head.parts, body), limits).await?
                }
                Received::Rejected(response) => Some(response),
                Received::Aborted => None,
                Received::RejectedEarly(response) => {
                    self.send_response(response, limits).await?;
                    self.records.get_mut().shutdown_and_drain().await;
                    return Ok(EndReason::Closed);
                }
            };
            match response {
                Some(response) => self.send_response(response, limits).await?,
                None => self.write_stdout(&[], true).await?,
            }
            if !self.assembler.keep_connection {
                return Ok(EndReason::Closed);
            }
            self.assembler.end_request();
            deadline.as_mut().reset(Instant::now() + limits.idle_connection.0);
            is_reused = true;
        }
    }

    async fn receive_request(
        &mut self,
        endpoint: &Endpoint,
        limits: &Limits,
        mut deadline: Pin<&mut Sleep>,
    ) -> io::Result<Received> {
        let head = loop {
            match self.read_event(limits, deadline.as_mut()).await? {
                Some(Event::Head(head)) => break head,
                Some(Event::Error(error)) => {
                    return Ok(Received::RejectedEarly(endpoint.reject_unreadable_request(error, None)));
                }
                Some(Event::Aborted) => return Ok(Received::Aborted),
                _ => {}
            }
        };
        let request = match endpoint.authenticate_request(&head.parts, ListenerKind::FastCgi, head.address).await {
            Ok(request) => request,
            Err(response) => return self.discard_body(*response, limits, deadline).await,
        };
        let reject = |error| endpoint.reject_unreadable_request(error, Some(&head.parts));
        if head.content_length > request.max_body_size.0 as u128 {
            return Ok(Received::RejectedEarly(reject(RequestReadError::BodyTooLarge(request.max_body_size))));
        }
        self.assembler.max_body_size = Some(request.max_body_size);
        let (content_length, mut memory) = (head.content_length as usize, None);
        loop {
            if memory.is_none() && self.assembler.received_bytes > SMALL_BUFFER_BYTES {
                let content_length = Some(content_length).filter(|length| *length >= self.assembler.received_bytes);
                // The reservation must cover the body, whatever the web server announced.
                self.assembler.max_body_size = content_length.map(ByteLimit).or(self.assembler.max_body_size);
                match Box::pin(endpoint.reserve_body_memory(&request, content_length)).await {
                    Ok(permit) => memory = Some(permit),
                    Err(error) => return Ok(Received::RejectedEarly(reject(error))),
                }
            }
            return Ok(match self.read_event(limits, deadline.as_mut()).await? {
                Some(Event::Body(bytes)) if content_length > bytes.len() => {
                    Received::Rejected(reject(RequestReadError::TruncatedBody))
                }
                Some(Event::Body(bytes)) => {
                    Received::Request(request, head, RequestBody { bytes, memory: memory.unwrap_or_default() })
                }
                Some(Event::Error(error)) => Received::RejectedEarly(reject(error)),
                Some(Event::Aborted) => Received::Aborted,
                _ => continue,
            });
        }
    }

    /// A response that is sent before the body's end would corrupt the next request on the connection.
    async fn discard_body(
        &mut self,
        response: Response,
        limits: &Limits,
        mut deadline: Pin<&mut Sleep>,
    ) -> io::Result<Received> {
        self.assembler.discard_body();
        loop {
            return Ok(match self.read_event(limits, deadline.as_mut()).await? {
                Some(Event::Body(_)) => Received::Rejected(response),
                Some(Event::Error(_)) => Received::RejectedEarly(response),
                Some(Event::Aborted) => Received::Aborted,
                _ => continue,
            });
        }
    }

    /// Processes one record.
    async fn read_event(&mut self, limits: &Limits, deadline: Pin<&mut Sleep>) -> io::Result<Option<Event>> {
        let record = tokio::select! {
            biased;
            record = self.records.next() => record,
            () = deadline => return Ok(Some(Event::Error(RequestReadError::Timeout))),
        };
        self.process_record(record, limits).await
    }

    /// Responds to a record that is not part of the request, and returns the event of one that is.
    async fn process_record(
        &mut self,
        record: Option<io::Result<Record>>,
        limits: &Limits,
    ) -> io::Result<Option<Event>> {
        match self.assembler.accept_record(record.ok_or(io::ErrorKind::UnexpectedEof)??, limits) {
            Some(Event::Send(bytes)) => self.records.get_mut().write_all(&bytes).await.map(|()| None),
            Some(Event::SendAndClose(bytes)) => {
                self.records.get_mut().write_all(&bytes).await?;
                self.records.get_mut().shutdown_and_drain().await;
                Err(io::ErrorKind::ConnectionAborted.into())
            }
            event => Ok(event),
        }
    }

    /// Apache never sends ABORT_REQUEST. It closes the connection, which is an error here.
    async fn run_unless_aborted<T>(&mut self, work: impl Future<Output = T>, limits: &Limits) -> io::Result<Option<T>> {
        let mut work = pin!(work);
        loop {
            let record = tokio::select! {
                biased;
                output = &mut work => return Ok(Some(output)),
                record = self.records.next() => record,
            };
            if let Some(Event::Aborted) = self.process_record(record, limits).await? {
                return Ok(None);
            }
        }
    }

    async fn send_response(&mut self, response: Response, limits: &Limits) -> io::Result<()> {
        let (head, mut parts) = match response.into_parts() {
            (head, Body::Whole(body)) => {
                return self.write_stdout(&[&cgi::encode_response_head(&head, Some(body.len())), &body], true).await;
            }
            (head, Body::Stream(parts)) => (head, parts),
        };
        let mut head = cgi::encode_response_head(&head, None);
        while let Some(Some(part)) = self.run_unless_aborted(parts.next(), limits).await? {
            self.write_stdout(&[&std::mem::take(&mut head), &part], false).await?;
        }
        drop(parts);
        self.write_stdout(&[], true).await
    }

    /// Sends `parts` without copying them, in one system call if the socket's buffer has the capacity.
    async fn write_stdout(&mut self, parts: &[&[u8]], ends_request: bool) -> io::Result<()> {
        let (id, total_bytes) = (self.assembler.id, parts.iter().map(|part| part.len()).sum::<usize>());
        let lengths =
            (0..total_bytes).step_by(MAX_CONTENT_BYTES).map(|start| MAX_CONTENT_BYTES.min(total_bytes - start));
        let headers: Vec<_> = lengths.map(|length| record::encode_header(record::STDOUT, id, length)).collect();
        let mut slices = Vec::with_capacity(2 * headers.len() + 3);
        let mut offset = 0;
        for mut part in parts.iter().copied() {
            while !part.is_empty() {
                if offset % MAX_CONTENT_BYTES == 0 {
                    slices.push(IoSlice::new(&headers[offset / MAX_CONTENT_BYTES]));
                }
                let (chunk, rest) = part.split_at(part.len().min(MAX_CONTENT_BYTES - offset % MAX_CONTENT_BYTES));
                slices.push(IoSlice::new(chunk));
                (offset, part) = (offset + chunk.len(), rest);
            }
        }
        let end_of_stdout = record::encode_header(record::STDOUT, id, 0);
        let end_of_request = record::encode_end_request(id, EndStatus::Complete);
        if ends_request {
            slices.extend([IoSlice::new(&end_of_stdout), IoSlice::new(&end_of_request)]);
        }
        let mut unsent = slices.as_mut_slice();
        while !unsent.is_empty() {
            let byte_count = self.records.get_mut().write_vectored(unsent).await?;
            IoSlice::advance_slices(&mut unsent, byte_count);
        }
        Ok(())
    }
}
