//! Text from outside: files that users save, and names that nodes choose.

use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

/// For a file of no stated kind.
const MAX_FILE_BYTES: u64 = 256 << 20;
/// A spreadsheet's widest row has 16,384 cells.
const MAX_LINE_BYTES: usize = 256 << 10;
const MAX_LINES: usize = 2_000_000;

/// Each has a limit of size that fits it, since parsing may take a hundred times as much memory.
#[derive(Clone, Copy)]
pub enum FileKind {
    /// One key, token or password.
    Secret,
    /// Or thresholds.
    Settings,

    Certificates,
    /// A line for each node, as in a name map.
    NodeList,
    /// Output of ibnetdiscover, or a cabling sheet.
    Topology,
    /// ibdiagnet writes some kilobytes for each port.
    Dump,
}

impl FileKind {
    fn max_bytes(self) -> u64 {
        match self {
            Self::Secret => 64 << 10,
            Self::Settings => 2 << 20,
            Self::Certificates | Self::NodeList => 32 << 20,
            Self::Topology => 80 << 20,
            Self::Dump => 2 << 30,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Secret => "a key or a token",
            Self::Settings => "settings",
            Self::Certificates => "certificates",
            Self::NodeList => "a list of nodes",
            Self::Topology => "a topology or a plan",
            Self::Dump => "a dump of ibdiagnet",
        }
    }

    /// As `parse_file`, within the limits of this kind.
    pub fn parse<T>(self, path: &Path, parse: impl FnOnce(&str) -> Result<T, Mistake>) -> Result<T, FileError> {
        let limit = match self.max_bytes() {
            bytes @ ..0x10_0000 => format!("{} KiB", bytes >> 10),
            bytes => format!("{} MiB", bytes >> 20),
        };
        let too_large = || {
            let cause = format!("it is larger than the limit of {limit} for {}", self.words());
            FileError::Mistake { path: path.to_owned(), mistake: Mistake { line: None, cause } }
        };
        let bytes = read_within(path, self.max_bytes())?.ok_or_else(too_large)?;
        parse_bytes(path, &bytes, |text| {
            if let Self::Topology = self {
                check_lines(text)?;
            }
            parse(text)
        })
    }
}

/// A sheet's reader keeps each cell of a row.
fn check_lines(text: &str) -> Result<(), Mistake> {
    for (number, line) in numbered_lines(text) {
        if line.len() > MAX_LINE_BYTES {
            return Err(Mistake::at(number, format!("it is longer than the limit of {} KiB", MAX_LINE_BYTES >> 10)));
        } else if number > MAX_LINES {
            return Err(Mistake { line: None, cause: format!("it has more than the limit of {MAX_LINES} lines") });
        }
    }
    Ok(())
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{} is larger than the limit of {} MiB", .0.display(), MAX_FILE_BYTES >> 20)]
    TooLarge(PathBuf),
    #[error("{}{}: {}", path.display(), mistake.line.map(|line| format!(", line {line}")).unwrap_or_default(), mistake.cause)]
    Mistake { path: PathBuf, mistake: Mistake },
}

/// What is wrong with a file's contents, and where.
#[derive(Debug, PartialEq, Eq)]
pub struct Mistake {
    pub line: Option<usize>,
    pub cause: String,
}

impl Mistake {
    pub fn at(line: usize, cause: impl ToString) -> Self {
        Self { line: Some(line), cause: cause.to_string() }
    }
}

/// Reads a user's file and parses it, so that every error names the file.
pub fn parse_file<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, Mistake>) -> Result<T, FileError> {
    let bytes = read_within(path, MAX_FILE_BYTES)?.ok_or_else(|| FileError::TooLarge(path.to_owned()))?;
    parse_bytes(path, &bytes, parse)
}

/// `None` if the file is larger.
fn read_within(path: &Path, max_bytes: u64) -> Result<Option<Vec<u8>>, FileError> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|cause| FileError::Unreadable { path: path.to_owned(), cause })?;
    Ok((bytes.len() as u64 <= max_bytes).then_some(bytes))
}

fn parse_bytes<T>(path: &Path, bytes: &[u8], parse: impl FnOnce(&str) -> Result<T, Mistake>) -> Result<T, FileError> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    parse(&text).map_err(|mistake| FileError::Mistake { path: path.to_owned(), mistake })
}

/// The lines of a file, trimmed and numbered from 1, whichever line ending it has.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'));
    (1..).zip(lines.map(str::trim))
}

/// Makes outside bytes safe for one line of a terminal or log: control characters, characters
/// that reorder or hide text, and bytes that are not UTF-8 become visible escapes.
pub fn printable(bytes: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            let invisible = matches!(
                character,
                '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}'
            );
            if character.is_control() || invisible {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// The candidate that was most likely meant by `typed`.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest_first(typed, candidates).next()
}

/// In lower case, and without the zeros that pad a number: `node9` is meant as `node009`.
fn comparable(name: &str) -> String {
    let mut is_in_a_number = false;
    let is_no_padding = |&character: &char| {
        let is_padding = character == '0' && !is_in_a_number;
        is_in_a_number = character.is_ascii_digit() && !is_padding;
        !is_padding
    };
    name.to_lowercase().chars().filter(is_no_padding).collect()
}

pub fn nearest_first<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> std::vec::IntoIter<&'a str> {
    let typed: String = comparable(typed).chars().take(128).collect();
    let mut candidates: Vec<&str> = candidates.into_iter().collect();
    // The bits of numbers that are not negative are in the order of those numbers.
    candidates.sort_by_cached_key(|name| std::cmp::Reverse(strsim::jaro_winkler(&typed, &comparable(name)).to_bits()));
    candidates.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_without_its_padding_is_nearest_to_itself() {
        assert_eq!(
            ["node9", "NODE09", "node90"].map(|typed| nearest(typed, ["node019", "node090", "node009"]).unwrap()),
            ["node009", "node009", "node090"]
        );
    }

    #[test]
    fn hostile_text_becomes_visible() {
        assert_eq!(printable(b"a\x1b[2J\nb\xff"), "a\\u{1b}[2J\\nb\\xff");
        assert_eq!(printable("x\u{202e}y\u{9b}"), "x\\u{202e}y\\u{9b}");
        assert_eq!(printable("nœud \"1\" HCA-1"), "nœud \"1\" HCA-1");
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let utf16 = "\u{feff}é\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [b"\xef\xbb\xbf\xc3\xa9\r\nb".to_vec(), utf16, "é\rb".into()] {
            std::fs::write(&path, bytes).unwrap();
            let lines = parse_file(&path, |text| Ok(format!("{:?}", numbered_lines(text).collect::<Vec<_>>())));
            assert_eq!(lines.unwrap(), r#"[(1, "é"), (2, "b")]"#);
        }
    }

    #[test]
    fn an_endless_file_is_refused() {
        assert!(matches!(parse_file(Path::new("/dev/zero"), |_| Ok(())), Err(FileError::TooLarge(_))));
    }
}
