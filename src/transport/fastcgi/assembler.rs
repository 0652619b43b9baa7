//! Assembles requests from records, within the size limits. No I/O.

use std::mem;

use bytes::{Bytes, BytesMut};

use super::{
    cgi,
    record::{self, EndStatus, Record},
};
use crate::{
    config::limits::{ByteLimit, Limits},
    endpoint::RequestReadError,
};

pub enum Event {
    /// Records to send that are not part of a response.
    Send(Vec<u8>),
    /// The same, after which the connection must close.
    SendAndClose(Vec<u8>),
    Head(Box<cgi::RequestHead>),
    Body(Bytes),
    Error(RequestReadError),
    Aborted,
}

#[derive(Default, PartialEq)]
enum Phase {
    #[default]
    Idle,
    Params,
    Stdin,
    Responding,
}

/// One request at a time: neither Apache nor nginx multiplexes.
#[derive(Default)]
pub struct Assembler {
    phase: Phase,
    pub id: u16,
    pub keep_connection: bool,
    buffer: BytesMut,
    /// The length of the current stream so far, including discarded bytes.
    pub received_bytes: usize,
    discards_body: bool,
    /// Set once the head has been authenticated.
    pub max_body_size: Option<ByteLimit>,
}

impl Assembler {
    pub fn is_idle(&self) -> bool {
        self.phase == Phase::Idle
    }

    /// The body is counted but not kept.
    pub fn discard_body(&mut self) {
        self.discards_body = true;
    }

    pub fn end_request(&mut self) {
        *self = Self::default();
    }

    pub fn accept_record(&mut self, record: Record, limits: &Limits) -> Option<Event> {
        let Record { kind, id, content } = record;
        if id == 0 {
            return Some(Event::Send(build_management_response(kind, &content, limits)));
        }
        if kind == record::BEGIN_REQUEST {
            return self.begin_request(id, &content);
        }
        // The specification says to ignore records of a request that is not active.
        if self.is_idle() || id != self.id {
            return None;
        }
        match (kind, &self.phase) {
            (record::ABORT_REQUEST, _) => Some(Event::Aborted),
            (record::PARAMS, Phase::Params) if content.is_empty() => {
                let params = self.take_stream(Phase::Stdin);
                Some(cgi::parse_request_head(&params).map_or_else(Event::Error, |head| Event::Head(head.into())))
            }
            (record::PARAMS, Phase::Params) => {
                self.append(&content, limits.header_size.0, RequestReadError::HeadersTooLarge)
            }
            (record::STDIN, Phase::Stdin) if content.is_empty() => {
                Some(Event::Body(self.take_stream(Phase::Responding)))
            }
            (record::STDIN, Phase::Stdin) => {
                let max_size = self.max_body_size.unwrap_or(limits.request_size);
                self.append(&content, max_size.0, RequestReadError::BodyTooLarge(max_size))
            }
            (record::STDIN, Phase::Params) | (record::PARAMS, Phase::Stdin) => {
                Some(Event::Error(RequestReadError::Malformed("its FastCGI records are out of order")))
            }
            _ => None,
        }
    }

    fn begin_request(&mut self, id: u16, content: &[u8]) -> Option<Event> {
        if !self.is_idle() {
            let rejection = record::encode_end_request(id, EndStatus::CannotMultiplex);
            return Some(if id == self.id { Event::SendAndClose(rejection) } else { Event::Send(rejection) });
        }
        let (role, keep_connection) = match content {
            [0, role, flags, ..] => (Some(*role), flags & record::KEEP_CONN != 0),
            _ => (None, false),
        };
        if role != Some(record::RESPONDER) {
            let rejection = record::encode_end_request(id, EndStatus::UnknownRole);
            return Some(if keep_connection { Event::Send(rejection) } else { Event::SendAndClose(rejection) });
        }
        *self = Self { phase: Phase::Params, id, keep_connection, ..Self::default() };
        None
    }

    fn append(&mut self, content: &[u8], limit: usize, too_large: RequestReadError) -> Option<Event> {
        self.received_bytes += content.len();
        if self.received_bytes > limit {
            return Some(Event::Error(too_large));
        }
        if !self.discards_body {
            self.buffer.extend_from_slice(content);
        }
        None
    }

    fn take_stream(&mut self, next: Phase) -> Bytes {
        (self.phase, self.received_bytes) = (next, 0);
        mem::take(&mut self.buffer).freeze()
    }
}

fn build_management_response(kind: u8, mut requested: &[u8], limits: &Limits) -> Vec<u8> {
    if kind != record::GET_VALUES {
        return record::encode_record(record::UNKNOWN_TYPE, 0, &[kind, 0, 0, 0, 0, 0, 0, 0]);
    }
    let requested: Vec<_> = std::iter::from_fn(|| record::take_pair(&mut requested)).map(|(name, _)| name).collect();
    let mut pairs = Vec::new();
    for (name, value) in
        [("FCGI_MAX_CONNS", limits.connections), ("FCGI_MAX_REQS", limits.connections), ("FCGI_MPXS_CONNS", 0)]
    {
        if requested.contains(&name.as_bytes()) {
            record::encode_pair(&mut pairs, name, &value.to_string());
        }
    }
    record::encode_record(record::GET_VALUES_RESULT, 0, &pairs)
}

#[cfg(test)]
mod tests {
    use tokio_util::codec::Decoder;

    use super::{record::*, *};

    /// A request whose streams are split into records at random, with random padding.
    fn generate_request(random: &mut fastrand::Rng, header: &str, body: &[u8]) -> Vec<u8> {
        let mut params = Vec::new();
        for (name, value) in [("REQUEST_METHOD", "POST"), ("HTTP_X_LONG", header), ("REQUEST_URI", "/mcp?a=b")] {
            encode_pair(&mut params, name, value);
        }
        let mut bytes = encode_record(BEGIN_REQUEST, 7, &[0, RESPONDER, KEEP_CONN, 0, 0, 0, 0, 0]);
        for (kind, mut stream) in [(PARAMS, params.as_slice()), (STDIN, body)] {
            while !stream.is_empty() {
                let mut record = encode_record(kind, 7, stream.split_off(..random.usize(1..=stream.len())).unwrap());
                record[6] = random.u8(..9);
                record.resize(record.len() + usize::from(record[6]), 0);
                bytes.extend(record);
            }
            bytes.extend(encode_record(kind, 7, &[]));
        }
        bytes
    }

    /// Feeds `bytes` in random chunks, and checks after each record that no buffer has passed its limit.
    fn collect_events(random: &mut fastrand::Rng, mut bytes: &[u8], limits: &Limits) -> Vec<Event> {
        let (mut assembler, mut input, mut events) = (Assembler::default(), BytesMut::new(), Vec::new());
        while !bytes.is_empty() {
            input.extend(bytes.split_off(..random.usize(1..=bytes.len().min(100))).unwrap());
            while let Some(decoded) = RecordDecoder.decode(&mut input).transpose() {
                let Ok(record) = decoded else { return events };
                events.extend(assembler.accept_record(record, limits));
                assert!(assembler.buffer.len() <= limits.request_size.0.max(limits.header_size.0));
            }
            assert!(input.capacity() <= 4 * MAX_CONTENT_BYTES);
        }
        events
    }

    #[test]
    fn a_request_is_the_same_wherever_it_is_split() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..1000 {
            let (header, body) = ("h".repeat(random.usize(..300)), vec![random.u8(..); random.usize(..2000)]);
            let bytes = generate_request(&mut random, &header, &body);
            let [Event::Head(head), Event::Body(received_bytes)] =
                &collect_events(&mut random, &bytes, &Limits::default())[..]
            else {
                panic!("wrong events")
            };
            let head = &head.parts;
            assert_eq!(
                (head.method.as_str(), head.uri.path(), head.headers["x-long"].to_str().unwrap()),
                ("POST", "/mcp", &*header)
            );
            assert_eq!(received_bytes, &body);
        }
    }

    #[test]
    fn damaged_and_oversize_requests_never_panic_or_pass_a_limit() {
        let limits = Limits { request_size: ByteLimit(500), header_size: ByteLimit(200), ..Limits::default() };
        let mut random = fastrand::Rng::with_seed(4);
        let mut rejected_count = 0;
        for _ in 0..10_000 {
            let (header, body) = ("h".repeat(random.usize(..200)), vec![1; random.usize(..700)]);
            let mut bytes = generate_request(&mut random, &header, &body);
            for _ in 0..random.usize(..4) {
                let at = random.usize(..bytes.len().min(120));
                bytes[at] = if random.bool() { random.u8(..12) } else { random.u8(..) };
            }
            rejected_count += collect_events(&mut random, &bytes, &limits)
                .iter()
                .filter(|event| matches!(event, Event::Error(_)))
                .count();
        }
        assert!(rejected_count > 1000);
    }
}
