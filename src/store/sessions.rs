//! The session store, over files or Redis.

use std::{io, sync::Arc, time::Duration};

use super::{
    redis::sessions::RedisSessions,
    session::{Session, SessionId},
    session_files::SessionFiles,
};
use crate::{config::limits::Limits, runtime::run_on_thread};

#[derive(Clone)]
pub enum Sessions {
    Files(Arc<SessionFiles>),
    Redis(RedisSessions),
}

impl Sessions {
    /// Above `max_count`, evicts the least recently used session of the owner with the most sessions.
    pub async fn create_session(&self, session: Session, max_count: usize) -> io::Result<SessionId> {
        match self.clone() {
            Self::Files(files) => run_on_thread(move || files.create_session(&session, max_count)).await,
            Self::Redis(redis) => Box::pin(redis.create_session(&session, max_count)).await,
        }
    }

    /// The live session with this id, if it is `caller`'s. Counts as a use.
    pub async fn find_session(
        &self,
        id: SessionId,
        caller: &Arc<str>,
        idle_timeout: Duration,
    ) -> io::Result<Option<Arc<Session>>> {
        match self {
            // One `stat` costs far less than a thread switch.
            Self::Files(files) => files.find_session(id, caller, idle_timeout).await,
            // Boxed, so that the future of every request does not grow by the size of a Redis command's.
            Self::Redis(redis) => Ok(Box::pin(redis.find_session(id, caller, idle_timeout)).await?.map(Arc::new)),
        }
    }

    /// Returns the session as changed, unless it has ended. `change` may run more than once.
    pub async fn update_session(
        &self,
        id: SessionId,
        change: impl Fn(&mut Session) + Send + 'static,
    ) -> io::Result<Option<Session>> {
        match self.clone() {
            Self::Files(files) => run_on_thread(move || files.update_session(id, change)).await,
            Self::Redis(redis) => Box::pin(redis.update_session(id, change)).await,
        }
    }

    pub async fn end_session(&self, id: SessionId) -> io::Result<()> {
        match self.clone() {
            Self::Files(files) => run_on_thread(move || files.remove_session(id)).await,
            Self::Redis(redis) => Box::pin(redis.remove_session(id)).await,
        }
    }

    /// With files, those that other daemons created count from the next sweep.
    pub async fn count_sessions(&self) -> io::Result<usize> {
        match self {
            Self::Files(files) => Ok(files.count_sessions()),
            Self::Redis(redis) => redis.count_sessions().await,
        }
    }

    pub async fn sweep_expired(&self, limits: Limits) -> io::Result<()> {
        match self.clone() {
            Self::Files(files) => run_on_thread(move || files.sweep_expired(&limits)).await,
            Self::Redis(redis) => redis.sweep_expired(limits.session_idle.0).await,
        }
    }

    /// Fails if a session could not be stored now.
    pub(super) async fn check_writable(self) -> io::Result<()> {
        match self {
            Self::Files(files) => {
                // A thread of its own, since calls may occupy the whole blocking pool.
                let (sender, receiver) = tokio::sync::oneshot::channel();
                std::thread::Builder::new().spawn(move || sender.send(files.check_writable()))?;
                receiver.await.map_err(io::Error::other)?
            }
            Self::Redis(redis) => redis.0.check_writable().await,
        }
    }
}
