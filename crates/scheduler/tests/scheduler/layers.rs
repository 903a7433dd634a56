//! The shape of the crate's own source: no import runs upward or in a circle, and the books keep to themselves.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// From the bottom up. A part may import only those before it.
const LAYERS: [&str; 11] =
    ["ids", "refusal", "terms", "input", "query", "books", "agenda", "decide", "apply", "invariants", ""];

/// A module's path from the crate's root, which is itself the empty path.
type Module = Vec<String>;
/// Each module's source, without its comments and its unit tests.
type Sources = BTreeMap<Module, String>;

fn read(folder: &Path, module: &Module, sources: &mut Sources) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let mut own = module.clone();
        own.extend((name != "mod" && name != "lib").then(|| name.to_owned()));
        if path.is_dir() {
            read(&path, &own, sources);
        } else {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests").next().unwrap().lines();
            sources.insert(own, code.filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n"));
        }
    }
}

fn sources() -> Sources {
    let mut sources = Sources::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Module::new(), &mut sources);
    sources
}

/// Adds each path that the text begins with, as in `a::{b, c::d}`, after `prefix`. Gives the text that follows.
fn read_paths<'a>(text: &'a str, mut prefix: Module, paths: &mut Vec<Module>) -> &'a str {
    let text = text.trim_start();
    if let Some(mut rest) = text.strip_prefix('{') {
        while !rest.starts_with('}') {
            rest = read_paths(rest, prefix.clone(), paths).trim_start().trim_start_matches(',').trim_start();
        }
        return &rest[1..];
    }
    let (word, rest) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len()));
    match word {
        "crate" => prefix.clear(),
        "super" => _ = prefix.pop(),
        "self" => {}
        _ => prefix.push(word.to_owned()),
    }
    match rest.strip_prefix("::") {
        Some(rest) => read_paths(rest, prefix, paths),
        None => {
            paths.push(prefix);
            rest
        }
    }
}

/// For each module, the others that it names in a path or declares.
fn imports(sources: &Sources) -> BTreeMap<&Module, BTreeSet<&Module>> {
    let of = |module: &Module, text: &str| {
        let mut paths: Vec<_> = sources
            .keys()
            .filter(|other| other.split_last().is_some_and(|(_, parent)| parent == module))
            .cloned()
            .collect();
        for (at, _) in ["crate::", "super::"].into_iter().flat_map(|start| text.match_indices(start)) {
            if !text[..at].ends_with("::") {
                read_paths(&text[at..], module.clone(), &mut paths);
            }
        }
        let deepest =
            |path: Module| (0..=path.len()).rev().find_map(|end| sources.get_key_value(&path[..end])).unwrap().0;
        paths.into_iter().map(deepest).filter(|&other| other != module).collect()
    };
    sources.iter().map(|(module, text)| (module, of(module, text))).collect()
}

fn faults(sources: &Sources) -> Vec<String> {
    let layer =
        |module: &Module| LAYERS.iter().position(|layer| *layer == module.first().map_or("", String::as_str)).unwrap();
    let book = |module: &Module| module.get(1).filter(|_| module[0] == "books").cloned();
    let (mut imports, mut faults) = (imports(sources), Vec::new());
    for (&module, others) in &imports {
        for &other in others {
            let (from, to) = (module.join("::"), other.join("::"));
            if layer(other) > layer(module) {
                faults.push(format!("{from} imports {to}, which is above it"));
            } else if book(module).zip(book(other)).is_some_and(|(own, other)| own != other) {
                faults.push(format!("{from} imports {to}, which is another book"));
            }
        }
        let is_open_field = |line: &&str| {
            let field = line.trim().strip_prefix("pub(crate) ").and_then(|rest| rest.split_once(": "));
            field.is_some_and(|(name, _)| !name.contains(' '))
        };
        if let Some(field) = sources[module].lines().find(is_open_field).filter(|_| book(module).is_some()) {
            faults.push(format!("{} has an open field: {}", module.join("::"), field.trim()));
        }
    }
    // Taking away those that import nothing that is left leaves only circles, and the modules that lead to them.
    while let Some(&free) =
        imports.keys().find(|&module| imports[module].iter().all(|other| !imports.contains_key(other)))
    {
        imports.remove(free);
    }
    let tangled: Vec<_> = imports.keys().map(|module| module.join("::")).collect();
    faults.extend((!tangled.is_empty()).then(|| format!("there is a circle among {}", tangled.join(", "))));
    faults
}

#[test]
fn imports_run_only_downwards_and_each_book_keeps_to_itself() {
    assert_eq!(faults(&sources()), [""; 0]);
}

#[test]
fn each_planted_fault_of_shape_is_found() {
    let planted = [
        ("books::holds", "use crate::{ids::HostId, decide::View};", "above it"),
        ("books::holds", "fn f(_: &super::hosts::Hosts) {}", "another book"),
        ("books::holds", "struct S {\n    pub(crate) last: u64,\n}", "open field"),
        ("apply::kills", "use super::{settle, state::State};", "circle"),
        ("decide::order::queue", "use super::grounds;", "circle"),
    ];
    for (module, code, finding) in planted {
        let mut sources = sources();
        *sources.get_mut(&module.split("::").map(str::to_owned).collect::<Module>()).unwrap() += &format!("\n{code}");
        assert!(faults(&sources).iter().any(|fault| fault.contains(finding)), "{code}");
    }
}
