//! Parses CGI params into a request's head, and encodes a response's head for CGI.

use std::{net::IpAddr, str::FromStr};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, Uri, header, request::Parts, response};

use super::record::take_pair;
use crate::endpoint::RequestReadError;

/// `HeaderMap` panics far above this, and no client needs as many.
const MAX_HEADER_COUNT: usize = 1000;

pub struct RequestHead {
    pub parts: Parts,
    /// Of the web server's client.
    pub address: Option<IpAddr>,
    /// 0 for a chunked body, which is counted as it comes.
    pub content_length: u128,
}

pub fn parse_request_head(params: &Bytes) -> Result<RequestHead, RequestReadError> {
    let (mut method, mut target, mut script, mut headers) = (None, None, None, HeaderMap::with_capacity(12));
    let (mut rest, mut header_name, mut address, mut length) = (&params[..], Vec::with_capacity(32), None, None);
    while !rest.is_empty() {
        let (name, value) = take_pair(&mut rest).ok_or(RequestReadError::Malformed("a FastCGI param is truncated"))?;
        match name {
            b"REQUEST_METHOD" => method = Method::from_bytes(value).ok(),
            b"REQUEST_URI" => target = Some(value),
            b"REMOTE_ADDR" => address = parse(value),
            b"SCRIPT_NAME" => script = Some(value),
            b"CONTENT_LENGTH" => length = parse(value),
            _ if headers.len() == MAX_HEADER_COUNT => return Err(RequestReadError::HeadersTooLarge),
            _ => {
                let Some(name) = name.strip_prefix(b"HTTP_") else { continue };
                header_name.clear();
                header_name.extend(name.iter().map(|&byte| if byte == b'_' { b'-' } else { byte }));
                // Apache drops such names itself. Dropping a value could turn a check off, so that is rejected.
                let Ok(name) = HeaderName::from_bytes(&header_name) else { continue };
                let value = HeaderValue::from_maybe_shared(params.slice_ref(value));
                headers.append(
                    name,
                    value.map_err(|_| RequestReadError::Malformed("a header contains a control character"))?,
                );
            }
        }
    }
    let (mut head, ()) = Request::new(()).into_parts();
    head.method = method.ok_or(RequestReadError::Malformed("the FastCGI params have no valid REQUEST_METHOD"))?;
    let uri = target.or(script).and_then(|target| Uri::from_maybe_shared(params.slice_ref(target)).ok());
    head.uri = uri.ok_or(RequestReadError::Malformed("the FastCGI params have no valid REQUEST_URI"))?;
    head.headers = headers;
    Ok(RequestHead { parts: head, address, content_length: length.unwrap_or(0) })
}

fn parse<T: FromStr>(value: &[u8]) -> Option<T> {
    str::from_utf8(value).ok()?.parse().ok()
}

pub fn encode_response_head(head: &response::Parts, length: Option<usize>) -> Vec<u8> {
    let mut output = Vec::with_capacity(256);
    let mut line = |name: &str, value: &[u8]| {
        // Apache passes names on as they are, and scripts written for the PHP pool look for `Mcp-Session-Id`.
        let mut starts_word = true;
        for byte in name.bytes() {
            output.push(if starts_word { byte.to_ascii_uppercase() } else { byte });
            starts_word = byte == b'-';
        }
        [b": ", value, b"\r\n"].into_iter().for_each(|part| output.extend(part));
    };
    if head.status == StatusCode::OK {
        line("status", b"200 OK");
    } else {
        line("status", head.status.to_string().as_bytes());
    }
    head.headers.iter().for_each(|(name, value)| line(name.as_str(), value.as_bytes()));
    if let Some(length) = length.filter(|_| head.status != StatusCode::NO_CONTENT) {
        line(header::CONTENT_LENGTH.as_str(), length.to_string().as_bytes());
    }
    output.extend(b"\r\n");
    output
}
