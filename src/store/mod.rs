//! Persistent state: sessions, and records such as tokens and grants. Several daemons may share one store.

mod files;
mod health;
mod record_files;
mod records;
mod redis;
mod session;
mod session_files;
mod session_index;
mod sessions;
mod system;

use std::sync::Arc;

use anyhow::{Context, Result};

pub use self::{
    files::create_directory,
    records::{RecordKind, Records},
    redis::client::Redis,
    session::{Session, SessionId},
    sessions::Sessions,
    system::{generate_random_bytes, get_unix_time},
};
use self::{
    health::HealthMonitor, record_files::RecordFiles, redis::records::RedisRecords, redis::sessions::RedisSessions,
    session_files::SessionFiles,
};
use crate::config::Storage;

#[derive(Clone)]
pub struct Store {
    pub sessions: Sessions,
    pub records: Records,
    /// Shared rate limit counters. With `None`, each daemon counts in memory.
    pub redis: Option<Arc<Redis>>,
    health: Arc<HealthMonitor>,
}

impl Store {
    /// Does not connect to Redis, so a daemon can start while Redis is down.
    pub fn open(storage: &Storage) -> Result<Self> {
        match storage {
            Storage::Files { sessions, .. } => {
                let files = SessionFiles::open(sessions).with_context(|| {
                    format!(
                        "cannot store sessions in {}; make the directory writable by the user that mcpman runs as",
                        sessions.display()
                    )
                })?;
                Ok(Self {
                    sessions: Sessions::Files(files.into()),
                    records: Records::open(storage)?,
                    redis: None,
                    health: Arc::default(),
                })
            }
            Storage::Redis(address) => {
                let redis = Arc::new(Redis::new(address)?);
                let sessions = Sessions::Redis(RedisSessions(redis.clone()));
                Ok(Self {
                    sessions,
                    records: Records(Arc::new(RedisRecords(redis.clone()))),
                    redis: Some(redis),
                    health: Arc::default(),
                })
            }
        }
    }

    /// Whether the store accepts writes. The result is at most a fraction of a second old.
    pub async fn is_healthy(&self) -> bool {
        self.health.check_health(self.sessions.clone().check_writable()).await
    }
}

impl Records {
    /// Writes nothing until a record changes.
    pub fn open(storage: &Storage) -> Result<Self> {
        Ok(Self(match storage {
            Storage::Files { state, .. } => Arc::new(RecordFiles(state.clone())),
            Storage::Redis(address) => Arc::new(RedisRecords(Arc::new(Redis::new(address)?))),
        }))
    }
}
