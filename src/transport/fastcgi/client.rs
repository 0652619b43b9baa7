//! The web server's side of FastCGI, for commands that talk to a running daemon.

use std::{io, path::Path};

use futures_util::StreamExt;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::UnixStream,
};
use tokio_util::codec::FramedRead;

use super::record::{self, MAX_CONTENT_BYTES, RecordDecoder};

/// Sends one request, and returns the CGI response's head and body.
pub async fn send_request(socket: &Path, params: &[(&str, &str)], body: &[u8]) -> io::Result<(String, String)> {
    send_request_on_stream(UnixStream::connect(socket).await?, params, body).await
}

pub async fn send_request_on_stream(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    params: &[(&str, &str)],
    body: &[u8],
) -> io::Result<(String, String)> {
    let mut pairs = Vec::new();
    params.iter().for_each(|(name, value)| record::encode_pair(&mut pairs, name, value));
    let mut request = record::encode_record(record::BEGIN_REQUEST, 1, &[0, record::RESPONDER, 0, 0, 0, 0, 0, 0]);
    for (kind, stream) in [(record::PARAMS, pairs.as_slice()), (record::STDIN, body)] {
        request.extend(
            stream
                .chunks(MAX_CONTENT_BYTES)
                .chain([&[][..]])
                .flat_map(|content| record::encode_record(kind, 1, content)),
        );
    }
    stream.write_all(&request).await?;

    let (mut records, mut output) = (FramedRead::new(stream, RecordDecoder), Vec::new());
    while let Some(record) = records.next().await.transpose()?.filter(|record| record.kind != record::END_REQUEST) {
        if record.kind == record::STDOUT {
            output.extend(record.content);
        }
    }
    let output = String::from_utf8_lossy(&output);
    let (head, body) = output.split_once("\r\n\r\n").ok_or(io::Error::other("the reply has no CGI head"))?;
    Ok((head.into(), body.into()))
}
