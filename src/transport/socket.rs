//! An accepted connection. Writes fail once the peer has stopped reading, so that it cannot hold resources indefinitely.

use std::{
    io::{self, ErrorKind, IoSlice, Read},
    net::Shutdown,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest, ReadBuf, unix::AsyncFd},
    time::{Sleep, sleep, timeout},
};

/// Linux's `IOV_MAX`.
const MAX_SLICE_COUNT: usize = 1024;
/// A read zeroes its buffer first, so the buffer should not be far larger than what arrives.
const MAX_READ_BYTES: usize = 64 << 10;

pub struct Socket {
    /// Non-blocking.
    raw: Arc<socket2::Socket>,
    /// Excludes writability until a write would block. A Unix socket reports it whenever its peer reads a response, so
    /// tokio's own streams wake up once more for each request.
    interest: Interest,
    registration: Option<AsyncFd<Arc<socket2::Socket>>>,
    write_timeout: Duration,
    write_deadline: Option<Pin<Box<Sleep>>>,
}

#[expect(deprecated, reason = "its successor is unsafe, only because an `owner` could close its descriptor")]
pub fn register_descriptor<T: AsRawFd>(owner: T, interest: Interest) -> io::Result<AsyncFd<T>> {
    AsyncFd::with_interest(owner, interest)
}

impl Socket {
    pub fn new(raw: socket2::Socket, write_timeout: Duration) -> Self {
        Self { raw: raw.into(), interest: Interest::READABLE, registration: None, write_timeout, write_deadline: None }
    }

    /// For use after an early response. Closing with unread input would reset the connection and lose the response.
    pub async fn shutdown_and_drain(&mut self) {
        if self.shutdown().await.is_ok() {
            _ = timeout(self.write_timeout, tokio::io::copy(self, &mut tokio::io::sink())).await;
        }
    }

    fn get_registration(&mut self) -> io::Result<&AsyncFd<Arc<socket2::Socket>>> {
        Ok(match &mut self.registration {
            Some(registration) => registration,
            none => none.insert(register_descriptor(self.raw.clone(), self.interest)?),
        })
    }

    fn poll_send(&mut self, context: &mut Context, slices: &[IoSlice]) -> Poll<io::Result<usize>> {
        if !self.interest.is_writable() {
            match self.raw.send_vectored(slices) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    (self.interest, self.registration) = (Interest::READABLE | Interest::WRITABLE, None);
                    // A read may have been waiting on the old registration.
                    context.waker().wake_by_ref();
                }
                sent => return Poll::Ready(sent),
            }
        }
        let registration = self.get_registration()?;
        loop {
            if let Ok(sent) =
                ready!(registration.poll_write_ready(context))?.try_io(|it| it.get_ref().send_vectored(slices))
            {
                return Poll::Ready(sent);
            }
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.raw.as_fd()
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let registration = self.get_registration()?;
        loop {
            let mut readiness = ready!(registration.poll_read_ready(context))?;
            let destination = buffer.initialize_unfilled_to(buffer.remaining().min(MAX_READ_BYTES));
            if let Ok(length) = readiness.try_io(|it| it.get_ref().as_ref().read(destination)) {
                let length = length?;
                if 0 < length && length < destination.len() {
                    // A short read has emptied the socket, so a second read is unnecessary.
                    readiness.clear_ready();
                }
                buffer.advance(length);
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(sent) = self.poll_send(context, &slices[..slices.len().min(MAX_SLICE_COUNT)]) {
            self.write_deadline = None;
            return Poll::Ready(sent);
        }
        let write_timeout = self.write_timeout;
        ready!(self.write_deadline.get_or_insert_with(|| Box::pin(sleep(write_timeout))).as_mut().poll(context));
        Poll::Ready(Err(ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(self.raw.shutdown(Shutdown::Write))
    }
}

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncReadExt, net::UnixStream};

    use super::*;

    #[tokio::test]
    async fn a_write_of_more_slices_than_iov_max_arrives_complete_and_reading_continues() {
        let (ours, mut peer) = UnixStream::pair().unwrap();
        let mut socket = Socket::new(ours.into_std().unwrap().into(), Duration::from_secs(10));
        let sent: Vec<u8> = (0..3_000_000).map(|index| (index % 251) as u8).collect();
        let serve = async {
            assert_eq!(socket.read_u8().await.unwrap(), 1);
            let mut slices: Vec<_> = sent.chunks(1000).map(IoSlice::new).collect();
            let mut unsent = slices.as_mut_slice();
            while !unsent.is_empty() {
                let length = socket.write_vectored(unsent).await.unwrap();
                IoSlice::advance_slices(&mut unsent, length);
            }
            assert_eq!(socket.read_u8().await.unwrap(), 2);
        };
        let ask = async {
            let mut received = vec![0; sent.len()];
            peer.write_u8(1).await.unwrap();
            peer.read_exact(&mut received).await.unwrap();
            assert!(received == sent);
            peer.write_u8(2).await.unwrap();
        };
        tokio::join!(serve, ask);
    }
}
