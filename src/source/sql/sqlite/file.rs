//! Inspects and locks a database file without SQLite, which creates files when it opens a WAL database.
//! The offsets are those of <https://sqlite.org/fileformat.html>.

use std::{
    collections::BTreeMap,
    fs::{File, Metadata},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
    libc,
};
use parking_lot::Mutex;

/// SQLite's lock bytes, as start and length.
type ByteRange = (libc::off_t, libc::off_t);
const PENDING_BYTE: ByteRange = (0x4000_0000, 1);
const RESERVED_BYTE: ByteRange = (0x4000_0001, 1);
const SHARED_BYTES: ByteRange = (0x4000_0002, 510);

const WAL_HEADER_BYTES: usize = 32;
const WAL_MAGIC_PREFIX: [u8; 3] = [0x37, 0x7f, 0x06];
/// Twice the longest kernel tick, which is the resolution of file timestamps.
const TIMESTAMP_RESOLUTION: Duration = Duration::from_millis(20);
/// For file systems that store whole seconds.
const COARSE_TIMESTAMP_RESOLUTION: Duration = Duration::from_secs(2);

/// Descriptors are reused until their file is replaced, because closing one releases every POSIX lock that this
/// process has on the file, including those of a program that embeds mcpman.
static IDLE_DESCRIPTORS: Mutex<BTreeMap<PathBuf, Vec<Arc<File>>>> = Mutex::new(BTreeMap::new());

/// The device and inode numbers.
pub type FileId = (u64, u64);
type Header = [u8; WAL_HEADER_BYTES];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Version {
    pub id: FileId,
    pub size: u64,
    change_time: Duration,
    /// A database's header contains its journal mode and change counter; a WAL's contains its salts.
    pub header: Header,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wal {
    pub version: Version,
    pub has_frames: bool,
    pub created_at: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FileState {
    pub version: Version,
    /// The last change is older than the timestamp resolution, so any further write changes `version`.
    pub is_settled: bool,
    pub is_wal_mode: bool,
    pub has_exclusive_lock: bool,
    pub has_hot_journal: bool,
    pub wal: Option<Wal>,
    pub has_shm: bool,
}

pub struct DatabaseFile {
    /// Canonical, since SQLite keeps the -wal and -shm files beside the target of a symbolic link.
    pub path: PathBuf,
    id: FileId,
    descriptor: Arc<File>,
    is_locked: AtomicBool,
}

impl DatabaseFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let idle = {
            let mut pools = IDLE_DESCRIPTORS.lock();
            // Frees the disk space of deleted and replaced files.
            pools.retain(|pool_path, pool| {
                pool.retain(|file| {
                    let is_current = |open: &Metadata| *pool_path != path || get_id(open) == get_id(&metadata);
                    file.metadata().is_ok_and(|open| open.nlink() > 0 && is_current(&open))
                });
                !pool.is_empty()
            });
            pools.get_mut(&path).and_then(Vec::pop)
        };
        let descriptor = idle.map_or_else(|| File::open(&path).map(Arc::new), Ok)?;
        Ok(Self { id: get_id(&descriptor.metadata()?), path, descriptor, is_locked: false.into() })
    }

    pub fn is_replaced(&self) -> bool {
        !self.path.metadata().is_ok_and(|metadata| get_id(&metadata) == self.id)
    }

    pub fn read_version(&self) -> io::Result<Version> {
        let metadata = self.descriptor.metadata()?;
        let change_time = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        Ok(Version { id: self.id, size: metadata.size(), change_time, header: read_header(&self.descriptor)? })
    }

    /// Reads `version` first, so that a write during the remaining checks invalidates it.
    pub fn read_state(&self) -> io::Result<FileState> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let version = self.read_version()?;
        let has_subseconds = version.change_time.subsec_nanos() != 0;
        let resolution = if has_subseconds { TIMESTAMP_RESOLUTION } else { COARSE_TIMESTAMP_RESOLUTION };
        let is_wal_mode = version.header[19] == 2;
        Ok(FileState {
            version,
            is_settled: version.change_time.abs_diff(now) > resolution,
            is_wal_mode,
            has_exclusive_lock: self.has_write_lock(SHARED_BYTES)?,
            has_hot_journal: self.has_hot_journal()?,
            wal: self.read_wal()?,
            // Never opened here: closing it would release the locks of concurrent queries.
            has_shm: is_wal_mode && self.get_sibling_path("-shm").try_exists()?,
        })
    }

    fn read_wal(&self) -> io::Result<Option<Wal>> {
        let Some((metadata, header)) = self.read_sibling("-wal")? else { return Ok(None) };
        // As root, SQLite calls `fchown` on every WAL that it opens, which changes the ctime.
        let change_time = metadata.modified()?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let version = Version { id: get_id(&metadata), size: metadata.size(), change_time, header };
        let has_frames = version.size > WAL_HEADER_BYTES as u64 && version.header.starts_with(&WAL_MAGIC_PREFIX);
        Ok(Some(Wal { version, has_frames, created_at: metadata.created().ok() }))
    }

    /// A journal with a header and no live writer: the database may contain half of a transaction.
    fn has_hot_journal(&self) -> io::Result<bool> {
        if self.has_write_lock(RESERVED_BYTE)? {
            return Ok(false);
        }
        Ok(self.read_sibling("-journal")?.is_some_and(|(_, header)| header[0] != 0))
    }

    pub fn is_locked(&self) -> bool {
        self.is_locked.load(Relaxed)
    }

    /// Takes SQLite's SHARED lock, unless a writer holds or awaits the EXCLUSIVE one. It is an open file description
    /// lock, so it survives the closing of other descriptors.
    pub fn try_lock(&self) -> io::Result<bool> {
        if self.has_write_lock(PENDING_BYTE)? {
            return Ok(false);
        }
        match fcntl(&*self.descriptor, FcntlArg::F_OFD_SETLK(&describe_lock(libc::F_RDLCK, SHARED_BYTES))) {
            Ok(_) => self.is_locked.store(true, Relaxed),
            Err(Errno::EAGAIN | Errno::EACCES) => {}
            Err(error) => return Err(error.into()),
        }
        Ok(self.is_locked())
    }

    pub fn unlock(&self) {
        if self.is_locked.swap(false, Relaxed) {
            _ = fcntl(&*self.descriptor, FcntlArg::F_OFD_SETLK(&describe_lock(libc::F_UNLCK, SHARED_BYTES)));
        }
    }

    fn has_write_lock(&self, range: ByteRange) -> io::Result<bool> {
        let mut lock = describe_lock(libc::F_RDLCK, range);
        fcntl(&*self.descriptor, FcntlArg::F_OFD_GETLK(&mut lock))?;
        Ok(libc::c_int::from(lock.l_type) != libc::F_UNLCK)
    }

    fn get_sibling_path(&self, suffix: &str) -> PathBuf {
        let mut path = self.path.clone().into_os_string();
        path.push(suffix);
        path.into()
    }

    fn read_sibling(&self, suffix: &str) -> io::Result<Option<(Metadata, Header)>> {
        let path = self.get_sibling_path(suffix);
        // A new file has the application's umask until SQLite changes its mode, which precedes the first write.
        let sibling = path.metadata().and_then(|metadata| match metadata.size() {
            0 => Ok((metadata, Header::default())),
            _ => Ok((metadata, read_header(&File::open(&path)?)?)),
        });
        match sibling {
            Ok(sibling) => Ok(Some(sibling)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(io::Error::new(error.kind(), format!("its {suffix} file: {error}"))),
        }
    }
}

impl Drop for DatabaseFile {
    fn drop(&mut self) {
        self.unlock();
        IDLE_DESCRIPTORS.lock().entry(std::mem::take(&mut self.path)).or_default().push(self.descriptor.clone());
    }
}

fn get_id(metadata: &Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

fn read_header(file: &File) -> io::Result<Header> {
    let mut header = Header::default();
    file.read_at(&mut header, 0).map(|_| header)
}

fn describe_lock(lock_type: libc::c_int, (l_start, l_len): ByteRange) -> libc::flock {
    libc::flock { l_type: lock_type as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 }
}
