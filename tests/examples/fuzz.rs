//! The fuzz target of the decoder that IBSCOPE_FUZZ names. `tests/fuzz` builds and runs it.

#![no_main]

use std::sync::LazyLock;

use ibscope::testing::decoders::{ALL, Decoder};

static DECODER: LazyLock<&Decoder> = LazyLock::new(|| {
    let (name, names) = (std::env::var("IBSCOPE_FUZZ").unwrap_or_default(), ALL.map(|decoder| decoder.name));
    ALL.iter().find(|decoder| decoder.name == name).unwrap_or_else(|| {
        println!("{}", names.join(" "));
        std::process::exit(if name.is_empty() { 0 } else { 2 })
    })
});

fn write_specimens() {
    for (number, specimen) in (DECODER.specimens)().into_iter().enumerate() {
        std::fs::write(format!("{}/specimen-{number}", DECODER.name), specimen).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_specimens(), |bytes: &[u8]| {
    (DECODER.accepts)(bytes);
});
