//! A bounded channel for the notifications and requests that precede a JSON-RPC response.

use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use tokio::sync::mpsc;

use crate::runtime::{ConcurrencyLimiter, Permit};

const CHANNEL_CAPACITY: usize = 16;

#[derive(Clone, Default)]
pub enum MessageSender {
    /// The client accepts only a plain response.
    #[default]
    Closed,
    /// The connection is open anyway.
    Open(mpsc::Sender<Bytes>),
    /// An HTTP response, which the first message turns into a stream if `limits.streams` allows.
    OnDemand(mpsc::Sender<Bytes>, Weak<LazyStreamPermit>),
}

pub struct LazyStreamPermit {
    streams: ConcurrencyLimiter,
    max_count: usize,
    permit: OnceLock<Permit>,
}

/// The transport's end. Dropping it releases the stream's permit.
pub struct MessageReceiver {
    pub messages: mpsc::Receiver<Bytes>,
    _stream_permit: Option<Arc<LazyStreamPermit>>,
}

pub fn open_channel() -> (MessageSender, MessageReceiver) {
    let (sender, messages) = mpsc::channel(CHANNEL_CAPACITY);
    (MessageSender::Open(sender), MessageReceiver { messages, _stream_permit: None })
}

pub fn open_on_demand_channel(streams: &ConcurrencyLimiter, max_count: usize) -> (MessageSender, MessageReceiver) {
    let (sender, messages) = mpsc::channel(CHANNEL_CAPACITY);
    let permit = Arc::new(LazyStreamPermit { streams: streams.clone(), max_count, permit: OnceLock::new() });
    (
        MessageSender::OnDemand(sender, Arc::downgrade(&permit)),
        MessageReceiver { messages, _stream_permit: Some(permit) },
    )
}

impl MessageSender {
    /// Returns whether messages can be sent, after acquiring a stream permit if one is needed.
    pub fn try_open_stream(&self) -> bool {
        match self {
            Self::Closed => false,
            Self::Open(_) => true,
            Self::OnDemand(_, lazy) => lazy.upgrade().is_some_and(|lazy| {
                lazy.permit.get().is_some()
                    || lazy.streams.try_acquire(lazy.max_count).map(|permit| lazy.permit.set(permit)).is_some()
            }),
        }
    }

    pub async fn send(&self, message: Bytes) -> bool {
        self.try_open_stream() && self.send_without_permit(message).await
    }

    /// For a message that the response follows immediately, so that no stream stays open.
    pub async fn send_without_permit(&self, message: Bytes) -> bool {
        let Some(sender) = self.get_sender() else { return false };
        sender.send(message).await.is_ok()
    }

    /// Drops `message` if the channel is full.
    pub fn try_send(&self, message: Bytes) {
        self.get_sender().inspect(|sender| _ = sender.try_send(message));
    }

    fn get_sender(&self) -> Option<&mpsc::Sender<Bytes>> {
        match self {
            Self::Closed => None,
            Self::Open(sender) | Self::OnDemand(sender, _) => Some(sender),
        }
    }
}
