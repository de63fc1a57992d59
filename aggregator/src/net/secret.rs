//! A token or a password in a file of its own.

use std::path::Path;

use ibscope_common::text;
use ibscope_common::text::{FileError, FileKind, Mistake};

/// No mistake repeats what the file holds.
pub fn read(path: &Path) -> Result<String, FileError> {
    FileKind::Secret.parse(path, parse)
}

pub fn parse(source: &str) -> Result<String, Mistake> {
    let mut lines = text::numbered_lines(source).filter(|(_, line)| !line.is_empty());
    match (lines.next(), lines.next()) {
        (None, _) => Err(Mistake { line: None, cause: "it is empty, and should hold a token".to_owned() }),
        (_, Some((line, _))) => Err(Mistake::at(line, "the token should be its only line")),
        (Some((line, token)), None) if token.contains(char::is_control) => {
            Err(Mistake::at(line, "it has a control character"))
        }
        (Some((_, token)), None) => Ok(token.to_owned()),
    }
}
