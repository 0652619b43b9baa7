//! Joins the files of a spec into one document, in which every `$ref` that can be resolved is a JSON pointer.

use indexmap::IndexSet;
use serde_json::{Value, json};
use url::Url;

use super::files::SpecFiles;
use crate::{
    import::reference::{BUNDLE_KEY, ERROR_KEY},
    protocol::Object,
};

const MAX_FILE_COUNT: usize = 20_000;
/// Their members are named by the spec's author, so no name is a keyword there.
const MAP_KEYS: [&str; 5] = ["properties", "schemas", "definitions", "parameters", "requestBodies"];

struct Bundler {
    /// The first is the root document's.
    urls: IndexSet<Url>,
    /// Each is a `$ref`, under the index of its file and its name.
    anchors: Object,
}

pub fn bundle_files(root: &mut Value, files: &mut SpecFiles) {
    let mut root_url = files.root_url.clone();
    root_url.set_fragment(None);
    let mut bundler = Bundler { urls: IndexSet::from([root_url]), anchors: Object::new() };
    bundler.rewrite_references(root, 0, &mut "#".to_owned(), false);
    let mut documents = vec![Value::Null];
    while let Some(url) = bundler.urls.get_index(documents.len()) {
        let index = documents.len();
        let mut document = match index < MAX_FILE_COUNT {
            true => files.read_document(url).map_err(|error| format!("{error:#}")),
            false => Err(format!("the spec has more than {MAX_FILE_COUNT} files")),
        }
        .unwrap_or_else(|reason| {
            let name = files.root_url.make_relative(url).unwrap_or_else(|| url.to_string());
            json!({ ERROR_KEY: format!("{name} cannot be read: {reason}") })
        });
        bundler.rewrite_references(&mut document, index, &mut get_file_pointer(index), false);
        documents.push(document);
    }
    root[BUNDLE_KEY] = json!({ "anchors": bundler.anchors });
    root[BUNDLE_KEY]["files"] = documents.into();
}

fn get_file_pointer(index: usize) -> String {
    if index == 0 { "#".into() } else { format!("#/{BUNDLE_KEY}/files/{index}") }
}

impl Bundler {
    /// `pointer` leads to `value`. With `is_map`, its keys are names rather than keywords.
    fn rewrite_references(&mut self, value: &mut Value, file_index: usize, pointer: &mut String, is_map: bool) {
        let pointer_length = pointer.len();
        if let Some(name) = value["$anchor"].as_str() {
            self.anchors.insert(format!("{file_index}:{name}"), json!({ "$ref": pointer }));
        }
        let mut visit_child = |bundler: &mut Self, key: &str, child: &mut Value, is_map| {
            if child.is_object() || child.is_array() {
                pointer.extend(["/", &key.replace('~', "~0").replace('/', "~1").replace('%', "%25")]);
                bundler.rewrite_references(child, file_index, pointer, is_map);
                pointer.truncate(pointer_length);
            }
        };
        for (index, item) in value.as_array_mut().into_iter().flatten().enumerate() {
            visit_child(self, &index.to_string(), item, false);
        }
        for (key, member) in value.as_object_mut().into_iter().flatten() {
            match (key.as_str(), member) {
                ("$ref", Value::String(reference)) => self.rewrite_reference(reference, file_index),
                (_, member) if is_map => visit_child(self, key, member, false),
                // No tool is made from them, so their files are not read.
                ("example" | "examples" | "x-codeSamples", _) => {}
                (key, member) => visit_child(self, key, member, MAP_KEYS.contains(&key)),
            }
        }
    }

    fn rewrite_reference(&mut self, reference: &mut String, mut file_index: usize) {
        let (file, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        if !file.is_empty() {
            let Ok(url) = self.urls[file_index].join(file) else { return };
            file_index = self.urls.insert_full(url).0;
        }
        *reference = match fragment.is_empty() || fragment.starts_with('/') {
            true => get_file_pointer(file_index) + fragment,
            false => format!("#/{BUNDLE_KEY}/anchors/{file_index}:{fragment}"),
        };
    }
}
