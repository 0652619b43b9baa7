//! One attempt at a request, as blocking code that runs on a thread or a fiber.

use std::{io::Read, time::Duration};

use http::{Request, Response, response::Parts};
use ureq::{Agent, AsSendBody, Body, BodyReader};

use super::{error::UpstreamError, scope};

pub type HttpRequest = Request<Option<Vec<u8>>>;
pub type AttemptResult = Result<PartialResponse, AttemptError>;

pub enum AttemptError {
    /// The attempt ran on a fiber and needed DNS or a new connection. Nothing was sent.
    ThreadRequired,
    /// The server had closed the pooled connection, and there is time to retry.
    StaleConnection(ureq::Error),
    Failed(UpstreamError),
}

impl From<AttemptError> for UpstreamError {
    fn from(error: AttemptError) -> Self {
        match error {
            AttemptError::ThreadRequired => Self::Unreachable(ureq::Error::ConnectionFailed),
            AttemptError::StaleConnection(cause) => Self::from_request_error(cause),
            AttemptError::Failed(error) => error,
        }
    }
}

pub struct PartialResponse {
    pub head: Parts,
    pub body: Vec<u8>,
    /// Absent for a chunked or compressed body.
    pub content_length: Option<u64>,
    /// `None` once the body is complete.
    reader: Option<Box<BodyReader<'static>>>,
}

impl PartialResponse {
    pub fn is_complete(&self) -> bool {
        self.reader.is_none()
    }

    /// Reads until the body is complete or longer than `max_bytes`. ureq's own limit counts compressed bytes.
    pub fn read_body(mut self, max_bytes: usize) -> AttemptResult {
        let Some(reader) = &mut self.reader else { return Ok(self) };
        let expected_bytes = self.content_length.unwrap_or_default().min(max_bytes as u64) as usize;
        self.body.reserve_exact(expected_bytes.saturating_sub(self.body.len()));
        let read = reader.take((max_bytes + 1).saturating_sub(self.body.len()) as u64).read_to_end(&mut self.body);
        read.map_err(|error| AttemptError::Failed(UpstreamError::from_body_error(error.into())))?;
        self.reader.take_if(|_| self.body.len() <= max_bytes);
        Ok(self)
    }
}

/// Sends `request`, and reads the response's head.
pub fn send_once(agent: &Agent, request: &HttpRequest, needs_new_connection: bool) -> AttemptResult {
    let mut head = Request::new(());
    (*head.method_mut(), *head.uri_mut(), *head.headers_mut()) =
        (request.method().clone(), request.uri().clone(), request.headers().clone());
    let response = match request.body() {
        Some(body) => run_request(agent, head.map(|()| body.as_slice()), needs_new_connection),
        None => run_request(agent, head, needs_new_connection),
    };
    let response = response.map_err(|error| match error {
        ureq::Error::ConnectionFailed => AttemptError::ThreadRequired,
        _ if scope::uses_pooled_connection() && !scope::is_stopped() => AttemptError::StaleConnection(error),
        _ => AttemptError::Failed(UpstreamError::from_request_error(error)),
    });
    let (head, body) = response?.into_parts();
    let content_length = body.content_length();
    Ok(PartialResponse { head, body: Vec::new(), content_length, reader: Some(Box::new(body.into_reader())) })
}

fn run_request(
    agent: &Agent,
    request: Request<impl AsSendBody>,
    needs_new_connection: bool,
) -> Result<Response<Body>, ureq::Error> {
    if !needs_new_connection {
        return agent.run(request);
    }
    // Whatever closed one pooled connection has probably closed the others.
    agent.run(agent.configure_request(request).max_idle_age(Duration::ZERO).build())
}
