//! The text of a configuration, and errors that point into it.

use std::{
    fmt::{self, Display},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use anyhow::{Context, Result, anyhow, bail};
use serde::{
    Serialize,
    de::{DeserializeOwned, IntoDeserializer},
};
use toml::{Spanned, de::DeTable};

use super::include::{find_redefinition, merge_tables, shift_spans};

pub type SpannedString = Spanned<String>;

/// Returns an error if `table` has one of these keys, which belong to another kind of table.
macro_rules! reject_keys {
    ($table:expr, [$($key:ident),*], $location:expr, $kind:literal) => {
        $(if $table.$key.is_some() {
            return Err($location.error(concat!("`", stringify!($key), "` does not go with ", $kind, "; remove it")));
        })*
    };
}
pub(crate) use reject_keys;

#[derive(Clone)]
pub struct Document(Arc<DocumentData>);

struct DocumentData {
    file: ConfigFile,
    /// `None` for an embedded server.
    directory: Option<PathBuf>,
    /// Read when the document is first parsed.
    included_files: OnceLock<Vec<ConfigFile>>,
}

struct ConfigFile {
    name: String,
    text: String,
    /// Its spans start here, after those of the earlier files.
    offset: usize,
    /// The index of each line feed, so that many warnings do not each scan the text.
    line_ends: OnceLock<Vec<usize>>,
}

impl ConfigFile {
    fn new(name: String, text: String, offset: usize) -> Self {
        Self { name, text, offset, line_ends: OnceLock::new() }
    }
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let text = read_text_file(path).with_context(|| format!("cannot read the configuration {name}"))?;
        Ok(Self::new(name, text, std::path::absolute(path)?.parent().map(Path::to_owned)))
    }

    pub fn from_text(name: &str, text: &str) -> Self {
        Self::new(name.into(), text.into(), None)
    }

    fn new(name: String, text: String, directory: Option<PathBuf>) -> Self {
        Self(Arc::new(DocumentData {
            file: ConfigFile::new(name, text, 0),
            directory,
            included_files: OnceLock::new(),
        }))
    }

    pub fn get_name(&self) -> &str {
        &self.0.file.name
    }

    /// `None` for an embedded server.
    pub fn get_absolute_path(&self) -> Option<PathBuf> {
        Some(self.get_directory()?.join(Path::new(self.get_name()).file_name()?))
    }

    pub(super) fn get_directory(&self) -> Option<&Path> {
        self.0.directory.as_deref()
    }

    /// A relative path starts at the document's directory.
    pub fn resolve_path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.get_directory().unwrap_or(Path::new("")).join(path)
    }

    pub fn locate<T>(&self, value: &Spanned<T>) -> SourceLocation {
        SourceLocation { document: self.clone(), offset: value.span().start }
    }

    pub(super) fn to_snippet(&self, text: SpannedString) -> SourceSnippet {
        SourceSnippet { source_location: self.locate(&text), text: text.into_inner() }
    }

    /// Returns the tables of the included files, overridden by the document's own.
    pub(super) fn parse_tree(&self) -> Result<Spanned<DeTable<'_>>> {
        let tree = DeTable::parse(&self.0.file.text).map_err(|error| self.convert_error(&error, 0))?;
        let Some(paths) = tree.get_ref().get("include") else { return Ok(tree) };
        let files = match self.0.included_files.get() {
            Some(files) => files,
            None => {
                let files = self.read_included_files(self.deserialize(paths.clone())?)?;
                self.0.included_files.get_or_init(|| files)
            }
        };
        let mut merged = DeTable::new();
        for ConfigFile { text, offset, .. } in files {
            let table = DeTable::parse(text).map_err(|error| self.convert_error(&error, *offset))?;
            let table = shift_spans(table.into_inner(), *offset);
            if let Some(nested) = table.get("include") {
                return Err(self.locate(nested).error("an included file cannot have `include`; list all in one file"));
            }
            if let Some((section, name, key)) = find_redefinition(&merged, &table) {
                return Err(self.locate(name).error(format!(
                    "an earlier included file also defines [{section}.{}]; rename one, as `init openapi --prefix` \
                     does, or remove `{key}` here to override it",
                    name.get_ref()
                )));
            }
            merge_tables(&mut merged, table);
        }
        let span = tree.span();
        merge_tables(&mut merged, tree.into_inner());
        Ok(Spanned::new(span, merged))
    }

    fn read_included_files(&self, paths: Vec<SpannedString>) -> Result<Vec<ConfigFile>> {
        let mut end_offset = self.0.file.text.len();
        let read_file = |path: SpannedString| {
            let name = Path::new(self.get_name()).with_file_name(path.get_ref()).display().to_string();
            let text = read_text_file(&self.resolve_path(path.get_ref()))
                .map_err(|error| self.locate(&path).error(format!("cannot read the included file {name}: {error}")))?;
            let offset = end_offset + 1;
            end_offset = offset + text.len();
            Ok(ConfigFile::new(name, text, offset))
        };
        paths.into_iter().map(read_file).collect()
    }

    /// `tree` is all or part of the result of [`Self::parse_tree`].
    pub(super) fn deserialize<'a, T: DeserializeOwned>(
        &self,
        tree: impl IntoDeserializer<'a, toml::de::Error>,
    ) -> Result<T> {
        T::deserialize(tree.into_deserializer()).map_err(|error| self.convert_error(&error, 0))
    }

    /// The error's own `Display` quotes the line, and a type error quotes the value. Either may be a secret.
    fn convert_error(&self, error: &toml::de::Error, file_offset: usize) -> anyhow::Error {
        let offset = file_offset + error.span().map_or(0, |span| span.start);
        let location = SourceLocation { document: self.clone(), offset };
        let message = error.message();
        match message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected ")) {
            Some((_, expected)) => location.error(format!("this value has the wrong type; expected {expected}")),
            None => {
                location.error(message.replace("unknown field", "unknown key").replace("missing field", "missing key"))
            }
        }
    }
}

/// A byte order mark selects the encoding, and is removed.
pub fn read_text_file(path: &Path) -> Result<String> {
    let bytes = fs::read(path)?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        bail!("line {line} is not UTF-8; save the file as UTF-8");
    }
    Ok(text.into_owned())
}

/// Displays as `FILE:LINE`.
#[derive(Clone)]
pub struct SourceLocation {
    document: Document,
    offset: usize,
}

impl SourceLocation {
    pub fn error(&self, message: impl Display) -> anyhow::Error {
        anyhow!("{self}: {message}")
    }

    #[cfg(test)]
    pub fn for_test() -> Self {
        Self { document: Document::from_text("test", ""), offset: 0 }
    }
}

impl Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DocumentData { file, included_files, .. } = &*self.document.0;
        let included = included_files.get().and_then(|files| files.iter().rfind(|file| file.offset <= self.offset));
        let ConfigFile { name, text, offset, line_ends } = included.unwrap_or(file);
        let line_ends = line_ends.get_or_init(|| memchr::memchr_iter(b'\n', text.as_bytes()).collect());
        write!(f, "{name}:{}", line_ends.partition_point(|end| offset + end < self.offset) + 1)
    }
}

/// A string value that another module parses, such as a filter, a template or a path.
#[derive(Serialize)]
pub struct SourceSnippet {
    pub text: String,
    #[serde(skip)]
    pub source_location: SourceLocation,
}
