//! Sends and receives the messages of one connection.

use std::{io, sync::Arc};

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::message::{
    backend::{DATA_ROW_TAG, ErrorResponseBody, Header, Message},
    frontend,
};
use rustls::{ClientConfig, RootCertStore, pki_types::ServerName};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpStream, UnixStream},
};
use tokio_rustls::TlsConnector;

use crate::{
    runtime::SMALL_BUFFER_BYTES,
    source::sql::remote::{address::Endpoint, driver::ConnectionSettings, error::DatabaseError},
};

const READ_BYTES: usize = 16 << 10;

trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

pub struct MessageStream {
    transport: Box<dyn Transport>,
    input: BytesMut,
    /// Encoded messages, which `flush_output` sends.
    pub output: BytesMut,
    max_message_bytes: usize,
}

impl MessageStream {
    pub async fn connect(settings: &ConnectionSettings) -> io::Result<Self> {
        let port = settings.address.port;
        let transport: Box<dyn Transport> = match &settings.address.endpoint {
            Endpoint::Socket(directory) => {
                Box::new(UnixStream::connect(directory.join(format!(".s.PGSQL.{port}"))).await?)
            }
            Endpoint::Tcp { host, uses_tls } => {
                let socket = TcpStream::connect((host.as_str(), port)).await?;
                socket.set_nodelay(true)?;
                if *uses_tls { Box::new(start_tls(socket, host, settings).await?) } else { Box::new(socket) }
            }
        };
        // A binary value arrives in hexadecimal.
        let max_message_bytes = 2 * settings.get_max_row_bytes();
        Ok(Self { transport, input: BytesMut::new(), output: BytesMut::new(), max_message_bytes })
    }

    pub async fn flush_output(&mut self) -> io::Result<()> {
        self.transport.write_all(&std::mem::take(&mut self.output)).await?;
        self.transport.flush().await
    }

    /// Skips the messages that the server may send at any time, and converts an error response.
    pub async fn receive_message(&mut self) -> Result<Message, DatabaseError> {
        loop {
            if Header::parse(&self.input)?.is_some_and(|header| header.len() as usize > self.max_message_bytes) {
                return Err(DatabaseError::MessageTooLarge);
            }
            match Message::parse(&mut self.input)? {
                Some(Message::NoticeResponse(_) | Message::ParameterStatus(_) | Message::NotificationResponse(_)) => {}
                Some(Message::ErrorResponse(body)) => return Err(convert_error_response(&body)?),
                Some(message) => return Ok(message),
                None => {
                    self.input.reserve(READ_BYTES);
                    if self.transport.read_buf(&mut self.input).await? == 0 {
                        return Err(DatabaseError::ConnectionLost("the server closed the connection".into()));
                    }
                }
            }
        }
    }

    pub fn is_next_message_a_row(&self) -> bool {
        self.input.first() == Some(&DATA_ROW_TAG)
    }

    /// An idle connection is outside the memory budget, so it may keep only a small buffer.
    pub fn shrink_input(&mut self) {
        if self.input.is_empty() && self.input.try_reclaim(SMALL_BUFFER_BYTES) {
            self.input = BytesMut::new();
        }
    }
}

async fn start_tls(
    mut socket: TcpStream,
    host: &str,
    settings: &ConnectionSettings,
) -> io::Result<impl Transport + use<>> {
    let mut request = BytesMut::new();
    frontend::ssl_request(&mut request);
    socket.write_all(&request).await?;
    // Exactly one byte is read, so that no plaintext can pass for a part of the TLS session.
    if socket.read_u8().await? != b'S' {
        return Err(io::Error::other("the server does not offer TLS"));
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(settings.root_certificates.iter().cloned());
    let config = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let connector = TlsConnector::from(Arc::new(config.with_root_certificates(roots).with_no_client_auth()));
    connector.connect(ServerName::try_from(host.to_owned()).map_err(io::Error::other)?, socket).await
}

fn convert_error_response(body: &ErrorResponseBody) -> io::Result<DatabaseError> {
    let (mut fields, mut sentences, mut is_fatal) = (body.fields(), Vec::new(), false);
    while let Some(field) = fields.next()? {
        match field.type_() {
            b'V' => is_fatal = field.value_bytes() != b"ERROR",
            // The message, its detail and its hint.
            b'M' | b'D' | b'H' => {
                sentences.push(String::from_utf8_lossy(field.value_bytes()).trim_end_matches('.').to_owned())
            }
            _ => {}
        }
    }
    let message = sentences.join(". ");
    Ok(if is_fatal { DatabaseError::ConnectionLost(message) } else { DatabaseError::from_statement_message(&message) })
}
