//! The outermost transport layer, above TLS. It sees only request bytes, so this is where a write commits.

use std::time::{Duration, Instant};

use ureq::{
    Error, Timeout,
    unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport},
};

use super::scope;

#[derive(Debug)]
pub struct PooledConnector {
    /// A busy connection never becomes idle, so only its age makes it follow a DNS change.
    pub max_age: Duration,
}

#[derive(Debug)]
pub struct PooledConnection<T> {
    transport: T,
    expires: Instant,
}

impl<T: Transport> Connector<T> for PooledConnector {
    type Out = PooledConnection<T>;

    fn connect(&self, _: &ConnectionDetails, transport: Option<T>) -> Result<Option<Self::Out>, Error> {
        Ok(transport.map(|transport| PooledConnection { transport, expires: Instant::now() + self.max_age }))
    }
}

impl<T: Transport> Transport for PooledConnection<T> {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.transport.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        if !scope::try_commit_write() {
            return Err(Error::Timeout(Timeout::Connect));
        }
        self.transport.transmit_output(amount, timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.transport.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        Instant::now() < self.expires && self.transport.is_open()
    }

    fn is_tls(&self) -> bool {
        self.transport.is_tls()
    }
}
