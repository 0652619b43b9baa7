//! FastCGI decoding is independent of chunk boundaries, enforces the size limits, and emits well-formed records.

#![no_main]

use bytes::BytesMut;
use mcpman_fuzz::{
    config::limits::{ByteLimit, Limits},
    fastcgi::{
        assembler::{Assembler, Event},
        record::{MAX_CONTENT_BYTES, RecordDecoder},
    },
};
use tokio_util::codec::Decoder;

const MAX_HEADER_BYTES: usize = 400;
const MAX_BODY_BYTES: usize = 100;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert_eq!(decode_events(bytes, usize::MAX), decode_events(bytes, 1 + bytes.len() % 13));
});

/// Returns a description of each event that `bytes` produces when it arrives in chunks of `chunk_size`.
fn decode_events(bytes: &[u8], chunk_size: usize) -> Vec<String> {
    let limits = Limits {
        header_size: ByteLimit(MAX_HEADER_BYTES),
        request_size: ByteLimit(MAX_BODY_BYTES),
        ..Limits::default()
    };
    let (mut assembler, mut input, mut descriptions, mut has_head) =
        (Assembler::default(), BytesMut::new(), vec![], false);
    for chunk in bytes.chunks(chunk_size) {
        input.extend_from_slice(chunk);
        while let Some(decoded) = RecordDecoder.decode(&mut input).transpose() {
            let Ok(record) = decoded else { return descriptions };
            let Some(event) = assembler.accept_record(record, &limits) else { continue };
            descriptions.push(describe_event(&event));
            match event {
                Event::Send(_) => {}
                Event::SendAndClose(_) | Event::Error(_) => return descriptions,
                Event::Head(_) => assert!(!std::mem::replace(&mut has_head, true)),
                Event::Body(_) | Event::Aborted => {
                    assert!(std::mem::take(&mut has_head) || matches!(event, Event::Aborted));
                    assembler.end_request();
                }
            }
        }
        assert!(input.len() < 8 + MAX_CONTENT_BYTES + 255);
    }
    descriptions
}

fn describe_event(event: &Event) -> String {
    match event {
        Event::Send(output) | Event::SendAndClose(output) => {
            let mut output = BytesMut::from(&output[..]);
            let record = RecordDecoder.decode(&mut output).unwrap().unwrap();
            assert!(output.is_empty());
            format!("{record:?}")
        }
        Event::Head(head) => {
            let headers = &head.parts.headers;
            assert!(
                headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>()
                    <= MAX_HEADER_BYTES
            );
            assert!(headers.values().flat_map(|value| value.as_bytes()).all(|byte| !b"\r\n\0".contains(byte)));
            format!("{:?} {:?} {}", head.parts, head.address, head.content_length)
        }
        Event::Body(body) => {
            assert!(body.len() <= MAX_BODY_BYTES);
            format!("{body:?}")
        }
        Event::Error(error) => format!("{error:?}"),
        Event::Aborted => "aborted".into(),
    }
}
