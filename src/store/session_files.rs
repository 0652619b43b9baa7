//! Sessions as files, each named by its id. A file's mtime is when the session was last used.

use std::{
    collections::HashMap,
    fs::{self, DirEntry, File},
    io::{self, Read, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;

use super::{
    files::{self, Durability, FileVersion, ignore_not_found},
    session::{Session, SessionId},
    session_index::SessionIndex,
};
use crate::config::limits::Limits;
use crate::runtime::run_on_thread;

/// The PHP SDK's session lifetime.
const PHP_IDLE_TIMEOUT: Duration = Duration::from_secs(3600);
const MAX_CACHED_SESSIONS: usize = 1024;
const MAX_FILE_BYTES: u64 = 4 << 20;

pub struct SessionFiles {
    directory: PathBuf,
    /// Avoids the read, but not the `stat` that detects another daemon's change.
    cache: Mutex<HashMap<SessionId, (FileVersion, Arc<Session>)>>,
    index: Mutex<SessionIndex>,
}

impl SessionFiles {
    pub fn open(directory: &Path) -> io::Result<Self> {
        files::create_directory(directory, None)?;
        tempfile::Builder::new().prefix(files::TEMPORARY_PREFIX).tempfile_in(directory)?;
        Ok(Self { directory: directory.into(), cache: Mutex::default(), index: Mutex::default() })
    }

    /// Writes a byte, since a full file system can still create an empty file.
    pub fn check_writable(&self) -> io::Result<()> {
        let result = self.restore_directory().and_then(|directory| tempfile::tempfile_in(directory)?.write_all(b"0"));
        result.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", self.directory.display())))
    }

    /// Returns the directory, which is created again if it was removed.
    fn restore_directory(&self) -> io::Result<&Path> {
        if !self.directory.is_dir() {
            files::create_directory(&self.directory, None)?;
        }
        Ok(&self.directory)
    }

    pub fn create_session(&self, session: &Session, max_count: usize) -> io::Result<SessionId> {
        let id = SessionId::random();
        self.write_session(id, session)?;
        self.evict_excess(max_count).map(|()| id)
    }

    pub async fn find_session(
        self: &Arc<Self>,
        id: SessionId,
        caller: &Arc<str>,
        idle_timeout: Duration,
    ) -> io::Result<Option<Arc<Session>>> {
        let Some(metadata) = ignore_not_found(fs::symlink_metadata(self.get_path(id)))? else { return Ok(None) };
        let (version, age) = (FileVersion::from_metadata(&metadata), files::get_age(&metadata));
        let cached =
            self.cache.lock().get(&id).filter(|(cached, _)| *cached == version).map(|(_, session)| session.clone());
        let session = match cached {
            Some(session) => Some(session),
            None if metadata.is_file() => {
                self.read_session(id)?.map(|session| self.cache_session(id, version, session))
            }
            None => None,
        };
        let Some(mut session) = session.filter(|session| age <= get_idle_timeout(session, idle_timeout)) else {
            return Ok(None);
        };
        if session.owner.is_none() {
            let (files, caller) = (self.clone(), caller.clone());
            let assign_owner = move || files.update_session(id, |session| _ = session.owner.get_or_insert(caller));
            let Some(adopted) = run_on_thread(assign_owner).await? else {
                return Ok(None);
            };
            session = Arc::new(adopted);
        }
        if session.owner.as_ref() != Some(caller) {
            return Ok(None);
        }
        if age > (idle_timeout / 20).min(Duration::from_secs(60)) {
            let now = SystemTime::now();
            ignore_not_found(File::open(self.get_path(id)).and_then(|file| file.set_modified(now)))?;
            self.index.lock().insert(id, caller, now);
        }
        Ok(Some(session))
    }

    pub fn update_session(&self, id: SessionId, change: impl FnOnce(&mut Session)) -> io::Result<Option<Session>> {
        let _lock = files::lock_directory(self.restore_directory()?)?;
        let Some(before) = self.read_session(id)? else { return Ok(None) };
        let mut session = before.clone();
        change(&mut session);
        if session != before {
            self.write_session(id, &session)?;
        }
        Ok(Some(session))
    }

    pub fn count_sessions(&self) -> usize {
        self.index.lock().count_sessions()
    }

    /// Removes sessions that have expired or exceed `limits.sessions`, and indexes those that other daemons created.
    pub fn sweep_expired(&self, limits: &Limits) -> io::Result<()> {
        for entry in fs::read_dir(self.restore_directory()?)? {
            let entry = entry?;
            let id = SessionId::parse(entry.file_name().as_bytes());
            if let Err(error) = ignore_not_found(self.sweep_entry(&entry, id, limits.session_idle.0)) {
                log::warn!("cannot sweep a file in {}: {error}", self.directory.display());
            }
        }
        // Iterates without collecting: the allocator would retain the megabytes of a copy of all ids.
        let get_next_id = |id| self.index.lock().get_next_id(id);
        let ids = std::iter::successors(get_next_id(None), |id| get_next_id(Some(*id)));
        ids.filter(|id| !self.get_path(*id).exists()).for_each(|id| self.index.lock().remove(id));
        self.evict_excess(limits.sessions)
    }

    fn sweep_entry(&self, entry: &DirEntry, id: Option<SessionId>, idle_timeout: Duration) -> io::Result<()> {
        let metadata = entry.metadata()?;
        let (age, last_used) = (files::get_age(&metadata), metadata.modified()?);
        let Some(id) = id.filter(|_| metadata.is_file()) else {
            let is_abandoned =
                entry.file_name().as_bytes().starts_with(files::TEMPORARY_PREFIX.as_bytes()) && age > PHP_IDLE_TIMEOUT;
            return if is_abandoned { fs::remove_file(entry.path()) } else { Ok(()) };
        };
        if age <= idle_timeout && self.index.lock().get_last_used(id) == Some(last_used) {
            return Ok(());
        }
        // A UUID file name does not prove that the file is a session. A power failure can leave an empty one.
        match self.read_session(id)? {
            Some(session) if age > get_idle_timeout(&session, idle_timeout) => self.remove_session(id)?,
            Some(session) => self.index.lock().insert(id, session.owner.as_deref().unwrap_or_default(), last_used),
            None if metadata.len() == 0 && age > idle_timeout => self.remove_session(id)?,
            None => {}
        }
        Ok(())
    }

    fn evict_excess(&self, max_count: usize) -> io::Result<()> {
        loop {
            let Some(id) = self.index.lock().evict_excess(max_count) else { return Ok(()) };
            self.remove_session(id)?;
        }
    }

    fn read_session(&self, id: SessionId) -> io::Result<Option<Session>> {
        let file = match File::open(self.get_path(id)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {
                return Ok(None);
            }
            file => file?,
        };
        let mut contents = Vec::with_capacity(512);
        file.take(MAX_FILE_BYTES).read_to_end(&mut contents)?;
        Ok(Session::from_json(&contents))
    }

    fn cache_session(&self, id: SessionId, version: FileVersion, session: Session) -> Arc<Session> {
        let (session, mut cache) = (Arc::new(session), self.cache.lock());
        if cache.len() >= MAX_CACHED_SESSIONS {
            cache.clear();
        }
        cache.insert(id, (version, session.clone()));
        session
    }

    fn write_session(&self, id: SessionId, session: &Session) -> io::Result<()> {
        files::write_atomically(self.restore_directory()?, &id.to_string(), &session.to_json()?, Durability::NoSync)?;
        self.cache.lock().remove(&id);
        self.index.lock().insert(id, session.owner.as_deref().unwrap_or_default(), SystemTime::now());
        Ok(())
    }

    pub fn remove_session(&self, id: SessionId) -> io::Result<()> {
        // Without the lock, a concurrent update would recreate the file.
        let _lock = files::lock_directory(self.restore_directory()?)?;
        self.index.lock().remove(id);
        ignore_not_found(fs::remove_file(self.get_path(id))).map(drop)
    }

    fn get_path(&self, id: SessionId) -> PathBuf {
        self.directory.join(id.to_string())
    }
}

fn get_idle_timeout(session: &Session, idle_timeout: Duration) -> Duration {
    if session.owner.is_some() { idle_timeout } else { PHP_IDLE_TIMEOUT }
}
