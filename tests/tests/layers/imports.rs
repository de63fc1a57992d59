//! Which module of a crate uses which, read from its source. Tests are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;

/// From the crate's root, which is empty.
pub type Module = Vec<String>;

/// A path with the braces of a `use` that follow it.
static PATH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(?:\w+::)+(?:\{[^;]*\}|\w+|\*)").unwrap());
static USE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\buse ([^;]*);").unwrap());
static NO_CODE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^\s*//.*|(?s)#\[cfg\(test\)\]\nmod \w+(;| \{.*)").unwrap());
static CHILD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bmod (\w+);").unwrap());

pub struct Crate(BTreeMap<Module, String>);

impl Crate {
    /// `source` gives the text of a file by its path below `src`.
    pub fn of(source: &impl Fn(&str) -> Option<String>) -> Self {
        let mut modules = BTreeMap::new();
        let mut pending = vec![Module::new()];
        while let Some(module) = pending.pop() {
            let stem = if module.is_empty() { "lib".to_owned() } else { module.join("/") };
            let text = source(&format!("{stem}.rs")).or_else(|| source(&format!("{stem}/mod.rs"))).expect(&stem);
            let code = NO_CODE.replace_all(&text, "").into_owned();
            pending.extend(CHILD.captures_iter(&code).map(|found| [&module[..], &[found[1].to_owned()]].concat()));
            modules.insert(module, code);
        }
        Self(modules)
    }

    pub fn read(folder: &Path) -> Self {
        Self::of(&|file| std::fs::read_to_string(folder.join(file)).ok())
    }

    /// Each pair is a user and what it uses, cut back to where they are siblings.
    pub fn imports(&self) -> BTreeSet<(Module, Module)> {
        let mut imports = BTreeSet::new();
        for (user, code) in &self.0 {
            let paths = PATH.find_iter(code).flat_map(|path| expand(path.as_str()));
            for used in paths.filter_map(|path| self.resolve(user, &path)) {
                if let Some(depth) = user.iter().zip(&used).position(|(one, other)| one != other) {
                    imports.insert((user[..=depth].to_vec(), used[..=depth].to_vec()));
                }
            }
        }
        imports
    }

    /// The module that defines what `path` names, through any re-exports. `None` for another crate's.
    fn resolve(&self, user: &Module, path: &str) -> Option<Module> {
        let mut module = user.clone();
        for (index, name) in path.split("::").enumerate() {
            let child = [&module[..], &[name.to_owned()]].concat();
            match name {
                "crate" => module.clear(),
                "self" => {}
                "super" => drop(module.pop()),
                _ if self.0.contains_key(&child) => module = child,
                _ if index == 0 => return None,
                _ => {
                    let mut imported = USE.captures_iter(&self.0[&module]).flat_map(|found| expand(&found[1]));
                    let origin = imported.find(|origin| origin.rsplit([':', ' ']).next() == Some(name));
                    return origin.map_or(Some(module.clone()), |origin| self.resolve(&module, &origin));
                }
            }
        }
        Some(module)
    }
}

/// `a::{b, c::{d}}` gives `a::b` and `a::c::d`.
fn expand(tree: &str) -> Vec<String> {
    let mut paths = Vec::new();
    let mut prefixes = vec![String::new()];
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let prefix = prefixes.last().cloned().unwrap_or_default();
        let text = piece.trim_end_matches(['{', '}', ',']).trim();
        if piece.ends_with('{') {
            prefixes.push(prefix + text);
        } else if !text.is_empty() {
            paths.push(prefix + text);
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}
