//! The file in which batches outlast a restart of the agent. `docs/formats.md` specifies it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};

const MAGIC: &[u8] = b"ibscope spool\n";
/// The spool's own. Its records are batches, which are the same in every version of the wire protocol.
const VERSION: u16 = 1;

pub struct Spool {
    path: PathBuf,
    /// Where the last whole record ends. `None` when there is no file.
    length: Option<u64>,
}

impl Spool {
    pub fn new(path: PathBuf) -> Self {
        Self { path, length: None }
    }

    /// The whole records. A crash may have torn the last one.
    pub fn load(&mut self) -> anyhow::Result<Vec<Vec<u8>>> {
        let shown = self.path.display();
        let bytes = match fs::read(&self.path) {
            Ok(bytes) => bytes,
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(Vec::new());
            }
            Err(error) => return Err(error).with_context(|| format!("cannot read {shown}")),
        };
        let header = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk);
        let (version, mut rest) =
            header.with_context(|| format!("{shown} is not a spool of ibscope-agent; move it away"))?;
        ensure!(
            u16::from_be_bytes(*version) <= VERSION,
            "{shown} was written by a newer ibscope-agent; run that one, or move the file away"
        );
        let mut records = Vec::new();
        while let Some((record, after)) = split_record(rest) {
            records.push(record.to_vec());
            rest = after;
        }
        if !rest.is_empty() {
            tracing::warn!("the last {} bytes of {shown} are damaged, and are left out", rest.len());
        }
        self.length = Some((bytes.len() - rest.len()) as u64);
        Ok(records)
    }

    pub fn append(&mut self, records: &[Vec<u8>]) -> anyhow::Result<()> {
        let Some(length) = self.length else { return self.replace(records) };
        let bytes = framed(records);
        let written = File::options().append(true).open(&self.path).and_then(|mut file| {
            file.set_len(length)?;
            file.write_all(&bytes)
        });
        written.with_context(|| format!("cannot write {}", self.path.display()))?;
        self.length = Some(length + bytes.len() as u64);
        Ok(())
    }

    pub fn replace(&mut self, records: &[Vec<u8>]) -> anyhow::Result<()> {
        if records.is_empty() {
            self.remove();
            return Ok(());
        }
        let bytes = [MAGIC, &VERSION.to_be_bytes(), &framed(records)].concat();
        let draft = self.path.with_extension("draft");
        let written = fs::create_dir_all(self.path.parent().unwrap_or(&self.path)).and_then(|()| {
            let mut file = File::create(&draft)?;
            file.write_all(&bytes)?;
            file.sync_data()?;
            fs::rename(&draft, &self.path)
        });
        written.with_context(|| format!("cannot write {}", self.path.display()))?;
        self.length = Some(bytes.len() as u64);
        Ok(())
    }

    /// If the file cannot be removed it is replayed at the next start, and a repeat is harmless.
    pub fn remove(&mut self) {
        if self.length.take().is_some() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn framed(records: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for record in records {
        bytes.extend((record.len() as u32).to_be_bytes());
        bytes.extend(crc32fast::hash(record).to_be_bytes());
        bytes.extend(record);
    }
    bytes
}

fn split_record(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk()?;
    let (record, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
    (crc32fast::hash(record) == u32::from_be_bytes(*checksum)).then_some((record, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOLDEN: &[u8] = b"ibscope spool\n\x00\x01\x00\x00\x00\x03\x35\x24\x41\xc2abc";

    #[test]
    fn the_bytes_are_those_of_version_1() {
        let folder = tempfile::tempdir().unwrap();
        Spool::new(folder.path().join("spool")).append(&[b"abc".to_vec()]).unwrap();
        assert_eq!(fs::read(folder.path().join("spool")).unwrap(), GOLDEN);
    }

    #[test]
    fn a_torn_record_costs_only_itself() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("spool");
        fs::write(&path, [GOLDEN, b"\x00\x00\x00\x09torn"].concat()).unwrap();
        let mut spool = Spool::new(path);
        assert_eq!(spool.load().unwrap(), [b"abc"]);
        spool.append(&[b"def".to_vec()]).unwrap();
        assert_eq!(spool.load().unwrap(), [b"abc", b"def"]);
    }

    #[test]
    fn a_newer_spool_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("spool"), b"ibscope spool\n\x00\x02").unwrap();
        let error = Spool::new(folder.path().join("spool")).load().unwrap_err();
        assert!(error.to_string().contains("newer ibscope-agent"));
    }
}
