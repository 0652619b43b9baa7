//! The import rules of docs/development.md.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use regex::Regex;

type ModulePath = Vec<String>;
type ImportGraph = BTreeMap<ModulePath, BTreeSet<ModulePath>>;

/// Returns each module's code, without comments and tests.
fn read_modules(directory: &Path, parent: &[String]) -> BTreeMap<ModulePath, String> {
    let mut modules = BTreeMap::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = if matches!(name, "mod" | "lib") { parent.into() } else { [parent, &[name.into()]].concat() };
        if path.is_dir() {
            modules.extend(read_modules(&path, &module));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "#[cfg(test)]");
            modules.insert(module, lines.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n"));
        }
    }
    modules
}

/// Expands each `use` tree that starts with `crate`, `super` or `self` to absolute paths.
fn list_imports(module: &[String], code: &str) -> Vec<ModulePath> {
    let (statement, token) =
        (Regex::new(r"use (crate|super|self)::[^;]+;").unwrap(), Regex::new(r"\w+|[{},;]").unwrap());
    let mut imports = Vec::new();
    for statement in statement.find_iter(code) {
        let (mut path, mut prefix_lengths) = (module.to_vec(), vec![0]);
        for token in token.find_iter(statement.as_str()).skip(1).map(|token| token.as_str()) {
            match token {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                "{" => prefix_lengths.push(path.len()),
                "," | "}" | ";" => {
                    let prefix_length = *prefix_lengths.last().unwrap();
                    imports.extend((path.len() > prefix_length).then(|| path.clone()));
                    prefix_lengths.pop_if(|_| token == "}");
                    path.truncate(*prefix_lengths.last().unwrap());
                }
                name => path.push(name.into()),
            }
        }
    }
    imports
}

/// Follows re-exports to the file that defines the item.
fn find_defining_module(path: &[String], imports: &BTreeMap<ModulePath, Vec<ModulePath>>) -> ModulePath {
    let length = (0..=path.len()).rfind(|length| imports.contains_key(&path[..*length])).unwrap();
    let export =
        imports[&path[..length]].iter().find(|export| length < path.len() && export.last() == path.get(length));
    export
        .filter(|export| *export != path)
        .map_or(path[..length].into(), |export| find_defining_module(export, imports))
}

fn build_import_graph() -> ImportGraph {
    let modules = read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[]);
    let imports: BTreeMap<_, _> =
        modules.iter().map(|(module, code)| (module.clone(), list_imports(module, code))).collect();
    let resolve = |paths: &[ModulePath]| paths.iter().map(|path| find_defining_module(path, &imports)).collect();
    imports.iter().map(|(module, paths)| (module.clone(), resolve(paths))).collect()
}

#[test]
fn a_module_imports_only_from_those_after_it_in_lib_rs() {
    let lines = include_str!("../../src/lib.rs").lines();
    let layers: Vec<_> = lines.filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    let get_layer =
        |module: &ModulePath| layers.iter().position(|layer| module.first().is_some_and(|name| name == layer));
    let graph = build_import_graph();
    let edges: Vec<_> =
        graph.iter().flat_map(|(module, targets)| targets.iter().map(move |target| (module, target))).collect();
    assert!(edges.len() > graph.len());
    let upward_edges: Vec<_> = edges.iter().filter(|(module, target)| get_layer(module) > get_layer(target)).collect();
    assert!(upward_edges.is_empty(), "{upward_edges:?}");
}

#[test]
fn no_files_import_each_other_in_a_cycle() {
    let mut graph = build_import_graph();
    // A file that imports none of the others, or that none imports, is not on a cycle.
    while let Some(module) = graph.iter().find_map(|(module, targets)| {
        let is_importer = targets.iter().any(|target| target != module && graph.contains_key(target));
        let is_imported = graph.iter().any(|(other, targets)| other != module && targets.contains(module));
        (!is_importer || !is_imported).then(|| module.clone())
    }) {
        graph.remove(&module);
    }
    assert!(graph.is_empty(), "{:?}", graph.keys().map(|module| module.join("::")).collect::<Vec<_>>());
}
