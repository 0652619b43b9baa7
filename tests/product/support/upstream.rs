//! A scripted REST API, for requests that must be inspected and faults that a real one will not produce on demand.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

use serde_json::json;

use super::sleep_ms;

#[derive(Clone, Debug)]
pub struct RecordedRequest {
    pub method: String,
    pub target: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    /// On the same connection.
    pub earlier_request_count: usize,
}

pub struct MockUpstream {
    pub url: String,
    /// PEM, for an upstream with TLS.
    pub certificate: String,
    request: Arc<Mutex<Vec<RecordedRequest>>>,
    connections: Arc<AtomicUsize>,
}

/// An error closes the connection.
pub trait Script: Fn(&RecordedRequest, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static {}
impl<F: Fn(&RecordedRequest, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static> Script for F {}

pub const JSON: &str = "Content-Type: application/json\r\n";

pub fn write_response(output: &mut dyn Write, status: u16, headers: &str, body: impl AsRef<[u8]>) -> io::Result<()> {
    let head = format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n", body.as_ref().len());
    output.write_all(&[head.as_bytes(), body.as_ref()].concat())?;
    output.flush()
}

/// Responds with the request's target, after the milliseconds in `?wait=`.
pub fn echo_target(request: &RecordedRequest, output: &mut dyn Write) -> io::Result<()> {
    sleep_ms(request.target.split_once("wait=").and_then(|(_, wait)| wait.parse().ok()).unwrap_or(0));
    write_response(output, 200, JSON, json!({ "target": request.target }).to_string())
}

impl MockUpstream {
    pub fn start(script: impl Script) -> Self {
        Self::listen(script, None, String::new())
    }

    pub fn start_tls(script: impl Script) -> Self {
        Self::start_tls_as(rcgen::IsCa::NoCa, script)
    }

    /// With a self-signed certificate that has these basic constraints.
    pub fn start_tls_as(is_ca: rcgen::IsCa, script: impl Script) -> Self {
        let mut params = rcgen::CertificateParams::new(["127.0.0.1".into()]).unwrap();
        params.is_ca = is_ca;
        let signing_key = rcgen::KeyPair::generate().unwrap();
        let certificate = params.self_signed(&signing_key).unwrap();
        let key = rustls::pki_types::PrivateKeyDer::Pkcs8(signing_key.serialize_der().into());
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let tls =
            rustls::ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions().unwrap();
        let tls = tls.with_no_client_auth().with_single_cert(vec![certificate.der().clone()], key);
        Self::listen(script, Some(Arc::new(tls.unwrap())), certificate.pem())
    }

    fn listen(script: impl Script, tls: Option<Arc<rustls::ServerConfig>>, certificate: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let upstream = Self { url, certificate, request: Arc::default(), connections: Arc::default() };
        let (script, request, connections) = (Arc::new(script), upstream.request.clone(), upstream.connections.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                connections.fetch_add(1, SeqCst);
                let (script, request, tls) = (script.clone(), request.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(tls) => serve(
                        rustls::StreamOwned::new(rustls::ServerConnection::new(tls).unwrap(), stream),
                        &*script,
                        &request,
                    ),
                    None => serve(stream, &*script, &request),
                });
            }
        });
        upstream
    }

    pub fn get_requests(&self) -> Vec<RecordedRequest> {
        self.request.lock().unwrap().clone()
    }

    pub fn get_last_request(&self) -> RecordedRequest {
        self.get_requests().pop().expect("the upstream saw no request")
    }

    pub fn count_connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}

fn serve(stream: impl Read + Write, script: &impl Script, log: &Mutex<Vec<RecordedRequest>>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    for earlier_request_count in 0.. {
        let head: Vec<_> = (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some((first, rest)) = head.split_first() else { break };
        let headers: HashMap<_, _> = rest
            .iter()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
            .collect();
        let mut body = String::new();
        (&mut stream)
            .take(headers.get("content-length").map_or(0, |length| length.parse().unwrap()))
            .read_to_string(&mut body)?;
        let mut words = first.split(' ').map(str::to_owned);
        let request = RecordedRequest {
            method: words.next().unwrap(),
            target: words.next().unwrap_or_default(),
            headers,
            body,
            earlier_request_count,
        };
        log.lock().unwrap().push(request.clone());
        script(&request, stream.get_mut())?;
    }
    Ok(())
}
