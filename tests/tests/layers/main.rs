//! The layers of `docs/architecture.md`. Cargo keeps the crates in order, and this their modules.

mod imports;

use std::collections::BTreeSet;

use ibscope_tests::checkout;
use imports::{Crate, Module};

const CRATES: [&str; 8] =
    ["agent", "aggregator", "aggregator/core", "aggregator/fabric", "aggregator/store", "certs", "common", "sim"];

/// Each layer, with those that it may use.
const CORE: [(&str, &str); 11] = [
    ("model", ""),
    ("topology", "model"),
    ("counters", "model"),
    ("physical", "model topology"),
    ("routing", "model topology"),
    ("jobs", "model topology routing"),
    ("diagnose", "model topology counters physical routing"),
    ("isolation", "model topology"),
    ("alerts", "model topology"),
    ("format", "model topology counters physical routing jobs diagnose alerts"),
    ("monitor", "model topology counters physical routing jobs isolation diagnose alerts format"),
];
const PROGRAM: [(&str, &str); 9] = [
    ("net", ""),
    ("daemon", "net"),
    ("api", "net daemon"),
    ("text", "net daemon api"),
    ("export", "net daemon api text"),
    ("web", "net daemon api text"),
    ("app", "net daemon api text export web"),
    ("cli", "net daemon api text export web app"),
    ("testing", "net daemon api text export web app"),
];

fn imports_of(folder: &str) -> BTreeSet<(Module, Module)> {
    Crate::read(&checkout().join(folder).join("src")).imports()
}

/// What is left when every import that leads into no circle, or comes from none, is taken away.
fn in_circles(mut imports: BTreeSet<(Module, Module)>) -> Vec<String> {
    loop {
        let before = imports.clone();
        imports.retain(|(user, used)| {
            before.iter().any(|other| other.0 == *used) && before.iter().any(|other| other.1 == *user)
        });
        if imports == before {
            return imports
                .iter()
                .map(|(user, used)| format!("{} uses {}", user.join("::"), used.join("::")))
                .collect();
        }
    }
}

#[test]
fn no_modules_use_each_other_in_a_circle() {
    let circles = CRATES.map(|folder| (folder, in_circles(imports_of(folder))));
    assert!(circles.iter().all(|(_, imports)| imports.is_empty()), "{circles:#?}");
}

#[test]
fn each_layer_uses_only_those_below_it() {
    for (folder, layers) in [("aggregator/core", &CORE[..]), ("aggregator", &PROGRAM)] {
        let between_layers: Vec<_> = imports_of(folder).into_iter().filter(|(user, _)| user.len() == 1).collect();
        assert!(!between_layers.is_empty());
        for (user, used) in between_layers {
            let is_allowed =
                |&(layer, below): &(&str, &str)| layer == user[0] && below.split(' ').any(|one| one == used[0]);
            assert!(layers.iter().any(is_allowed), "in {folder}, {} may not use {}", user[0], used[0]);
        }
    }
}

#[test]
fn a_circle_is_found_through_braces_re_exports_and_paths_in_code_but_not_through_tests() {
    let source = |file: &str| {
        let text = match file {
            "lib.rs" => "mod one;\nmod two;\nmod three;\npub use two::{Other, Two};",
            "one.rs" => "use crate::{three::{Three}, Two};",
            "two/mod.rs" => "mod inner;",
            "two/inner.rs" => "fn call() { crate::one::function() }",
            "three.rs" => "// crate::one::One\n#[cfg(test)]\nmod tests {\n    use crate::one::One;\n}",
            _ => return None,
        };
        Some(text.to_owned())
    };
    assert_eq!(in_circles(Crate::of(&source).imports()), ["one uses two", "two uses one"]);
}
