//! FastCGI's framing: records, and the name-value pairs inside some of them.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio_util::codec::Decoder;

pub const BEGIN_REQUEST: u8 = 1;
pub const ABORT_REQUEST: u8 = 2;
pub const END_REQUEST: u8 = 3;
pub const PARAMS: u8 = 4;
pub const STDIN: u8 = 5;
pub const STDOUT: u8 = 6;
pub const GET_VALUES: u8 = 9;
pub const GET_VALUES_RESULT: u8 = 10;
pub const UNKNOWN_TYPE: u8 = 11;

pub const RESPONDER: u8 = 1;
pub const KEEP_CONN: u8 = 1;

pub const MAX_CONTENT_BYTES: usize = u16::MAX as usize;
const VERSION: u8 = 1;
/// With less capacity, the read buffer's remainder would split a request into two system calls.
const MIN_READ_BYTES: usize = 3 << 10;

#[derive(Clone, Copy)]
pub enum EndStatus {
    Complete = 0,
    CannotMultiplex = 1,
    UnknownRole = 3,
}

#[derive(Debug, PartialEq)]
pub struct Record {
    pub kind: u8,
    pub id: u16,
    pub content: Bytes,
}

/// The format itself caps what this buffers, at one record of 64 KiB.
pub struct RecordDecoder;

impl Decoder for RecordDecoder {
    type Item = Record;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<Record>> {
        if input.first().is_some_and(|version| *version != VERSION) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the peer does not speak FastCGI"));
        }
        let Some(&[_, kind, id_high, id_low, length_high, length_low, padding, _]) = input.first_chunk() else {
            input.reserve(MIN_READ_BYTES);
            return Ok(None);
        };
        let length = usize::from(u16::from_be_bytes([length_high, length_low]));
        let whole = 8 + length + usize::from(padding);
        if input.len() < whole {
            input.reserve(whole - input.len());
            return Ok(None);
        }
        input.advance(8);
        let content = input.split_to(length).freeze();
        input.advance(padding.into());
        Ok(Some(Record { kind, id: u16::from_be_bytes([id_high, id_low]), content }))
    }
}

pub fn encode_header(kind: u8, id: u16, length: usize) -> [u8; 8] {
    let ([id_high, id_low], [length_high, length_low]) = (id.to_be_bytes(), (length as u16).to_be_bytes());
    [VERSION, kind, id_high, id_low, length_high, length_low, 0, 0]
}

/// `content` must fit one record.
pub fn encode_record(kind: u8, id: u16, content: &[u8]) -> Vec<u8> {
    [&encode_header(kind, id, content.len()), content].concat()
}

pub fn encode_end_request(id: u16, status: EndStatus) -> Vec<u8> {
    encode_record(END_REQUEST, id, &[0, 0, 0, 0, status as u8, 0, 0, 0])
}

pub fn encode_pair(output: &mut Vec<u8>, name: &str, value: &str) {
    for length in [name.len(), value.len()] {
        match length {
            ..128 => output.push(length as u8),
            _ => output.extend((length as u32 | 1 << 31).to_be_bytes()),
        }
    }
    output.extend(name.bytes().chain(value.bytes()));
}

/// Takes the first pair off `input`. `None` if it is truncated.
pub fn take_pair<'a>(input: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let mut length = || match *input.first()? {
        ..128 => input.try_get_u8().ok().map(usize::from),
        _ => input.try_get_u32().ok().map(|length| (length & !(1 << 31)) as usize),
    };
    let (name_length, value_length) = (length()?, length()?);
    Some((input.split_off(..name_length)?, input.split_off(..value_length)?))
}
