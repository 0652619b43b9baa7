//! Records as files: `KIND/NAME.json` in the state directory, replaced by rename under a directory lock.

use std::{fmt, fs, io, path::PathBuf};

use super::{
    files::{self, Durability, ignore_not_found},
    records::{RecordBackend, RecordKind},
};

pub struct RecordFiles(pub PathBuf);

impl RecordBackend for RecordFiles {
    fn read_record(&self, kind: RecordKind, name: &str) -> io::Result<Option<Vec<u8>>> {
        ignore_not_found(fs::read(self.build_path(kind, name)))
    }

    fn compare_and_swap(
        &self,
        kind: RecordKind,
        name: &str,
        before: Option<&[u8]>,
        after: Option<&[u8]>,
    ) -> io::Result<bool> {
        let directory = self.0.join(kind.as_str());
        if !directory.exists() {
            files::create_directory(&directory, None)?;
            files::inherit_owner(&fs::File::open(&directory)?, &self.0)?;
            fs::File::open(&self.0)?.sync_all()?;
        }
        let lock = files::lock_directory(&directory)?;
        if self.read_record(kind, name)?.as_deref() != before {
            return Ok(false);
        }
        match after {
            Some(bytes) => files::write_atomically(&directory, &to_file_name(name), bytes, Durability::Fsync)?,
            None => fs::remove_file(directory.join(to_file_name(name))).and_then(|()| lock.sync_all())?,
        }
        Ok(true)
    }

    fn list_names(&self, kind: RecordKind) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in ignore_not_found(fs::read_dir(self.0.join(kind.as_str())))?.into_iter().flatten() {
            names.extend(entry?.file_name().to_str().and_then(|name| name.strip_suffix(".json")).map(str::to_owned));
        }
        Ok(names)
    }

    fn list_sizes(&self, kind: RecordKind) -> io::Result<Vec<(String, usize)>> {
        let mut sizes = Vec::new();
        for name in self.list_names(kind)? {
            let metadata = ignore_not_found(fs::metadata(self.build_path(kind, &name)))?;
            sizes.extend(metadata.map(|metadata| (name, metadata.len() as usize)));
        }
        Ok(sizes)
    }

    fn remove_expired(&self, kind: RecordKind, names: &[String]) -> io::Result<()> {
        names.iter().try_for_each(|name| ignore_not_found(fs::remove_file(self.build_path(kind, name))).map(drop))
    }
}

impl RecordFiles {
    fn build_path(&self, kind: RecordKind, name: &str) -> PathBuf {
        self.0.join(kind.as_str()).join(to_file_name(name))
    }
}

fn to_file_name(name: &str) -> String {
    format!("{name}.json")
}

impl fmt::Display for RecordFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}
