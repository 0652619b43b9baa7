//! The TCP layer under ureq. Unlike ureq's own, it can cancel one request, and it can wait on a fiber.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::TcpStream,
    os::fd::AsFd,
    sync::Arc,
    time::{Duration, Instant},
};

use nix::poll::{PollFd, PollFlags, poll};
use tokio::io::Interest;
use ureq::{
    Error, Timeout,
    unversioned::transport::{Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport},
};

use super::{fiber, scope};

/// How often a waiting thread checks for cancellation.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct SocketConnector;

impl Connector for SocketConnector {
    type Out = Socket;

    fn connect(&self, details: &ConnectionDetails, _: Option<()>) -> Result<Option<Socket>, Error> {
        scope::require_thread()?;
        scope::set_uses_pooled_connection(false);
        let deadline = scope::get_deadline().into_iter().fold(Instant::now() + *details.timeout.after, Instant::min);
        let mut result = Err(ErrorKind::AddrNotAvailable.into());
        for (index, address) in details.addrs.iter().enumerate() {
            // An address that drops packets must leave time for the next one.
            let divisor = if index + 1 < details.addrs.len() { 2 } else { 1 };
            let timeout = deadline.saturating_duration_since(Instant::now()) / divisor;
            result = TcpStream::connect_timeout(address, timeout.max(Duration::from_millis(1)));
            if result.is_ok() {
                break;
            }
        }
        let stream = result.map_err(|error: io::Error| match error.kind() {
            ErrorKind::TimedOut => Error::Timeout(Timeout::Connect),
            _ => Error::Io(io::Error::new(ErrorKind::NotConnected, error)),
        })?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        Ok(Some(Socket {
            stream: NonBlockingStream { stream, registration: None },
            buffers: LazyBuffers::new(details.config.input_buffer_size(), details.config.output_buffer_size()),
            was_just_read: false,
            is_known_empty: false,
        }))
    }
}

#[derive(Debug)]
pub struct Socket {
    stream: NonBlockingStream,
    buffers: LazyBuffers,
    was_just_read: bool,
    /// If set, a read before the next wait would be a wasted system call.
    is_known_empty: bool,
}

#[derive(Debug)]
struct NonBlockingStream {
    stream: TcpStream,
    /// The same socket, registered with the event loop by the first fiber that waits on it.
    registration: Option<Arc<tokio::net::TcpStream>>,
}

impl NonBlockingStream {
    fn retry_until_ready(
        &mut self,
        interest: Interest,
        mut should_wait: bool,
        timeout: NextTimeout,
        mut operation: impl FnMut(&TcpStream) -> io::Result<usize>,
    ) -> Result<usize, Error> {
        let mut time_waited = Duration::ZERO;
        loop {
            if should_wait {
                time_waited += self.wait_for_readiness(interest)?;
            }
            if scope::is_stopped() || time_waited >= *timeout.after {
                let is_connecting = timeout.reason == Timeout::Connect;
                return Err(Error::Timeout(if is_connecting { Timeout::Connect } else { Timeout::Global }));
            }
            match operation(&self.stream) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => should_wait = true,
                // ureq takes these kinds for the end of a close-delimited body, which would pass off a truncated one.
                Err(error) if matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted) => {
                    return Err(io::Error::other(error).into());
                }
                result => return Ok(result?),
            }
        }
    }

    /// Returns `POLL_INTERVAL` if `poll` timed out, and zero otherwise.
    fn wait_for_readiness(&mut self, interest: Interest) -> io::Result<Duration> {
        if !scope::is_on_fiber() {
            let events = if interest.is_readable() { PollFlags::POLLIN } else { PollFlags::POLLOUT };
            let ready_count = poll(&mut [PollFd::new(self.stream.as_fd(), events)], POLL_INTERVAL.as_millis() as u16);
            return Ok(if ready_count == Ok(0) { POLL_INTERVAL } else { Duration::ZERO });
        }
        let registration = match &self.registration {
            Some(registration) => registration,
            None => self.registration.insert(Arc::new(self.stream.try_clone()?.try_into()?)),
        };
        fiber::wait_for_socket(registration.clone(), interest);
        Ok(Duration::ZERO)
    }
}

impl Transport for Socket {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let mut unsent = &self.buffers.output()[..amount];
        while !unsent.is_empty() {
            let write = |mut stream: &TcpStream| stream.write(unsent);
            unsent = &unsent[self.stream.retry_until_ready(Interest::WRITABLE, false, timeout, write)?..];
        }
        Ok(())
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        let (buffer, should_wait) = (self.buffers.input_append_buf(), std::mem::take(&mut self.is_known_empty));
        let read = |mut stream: &TcpStream| stream.read(buffer);
        let byte_count = self.stream.retry_until_ready(Interest::READABLE, should_wait, timeout, read)?;
        self.buffers.input_appended(byte_count);
        self.was_just_read = true;
        Ok(byte_count > 0)
    }

    /// ureq calls this when a connection enters the pool and when it leaves. Only the second call needs a probe.
    fn is_open(&mut self) -> bool {
        if std::mem::take(&mut self.was_just_read) {
            return true;
        }
        scope::set_uses_pooled_connection(true);
        let probe = self.stream.stream.peek(&mut [0]);
        self.is_known_empty = probe.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.is_known_empty && self.buffers.input().is_empty()
    }
}
