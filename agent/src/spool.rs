//! The file in which batches outlast a restart of the agent. `docs/formats.md` specifies it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};

const MAGIC: &[u8] = b"ibscope spool\n";
/// The spool's own. Its records are batches, which are the same in every version of the wire protocol.
const VERSION: u16 = 1;
const HEADER_BYTES: usize = MAGIC.len() + size_of::<u16>();
/// As for a frame. It bounds the work of looking for the next record after damage.
const MAX_RECORD_BYTES: usize = 512 << 10;

pub struct Spool {
    path: PathBuf,
    /// Where the last whole record ends. `None` when there is no file.
    length: Option<u64>,
    lost_records: u64,
}

impl Spool {
    pub fn new(path: PathBuf) -> Self {
        Self { path, length: None, lost_records: 0 }
    }

    /// About how many records the last `load` found damaged.
    pub fn lost_records(&self) -> u64 {
        self.lost_records
    }

    /// The whole records. A crash may have torn the last one, and the disk any.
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
        ensure!(
            header.is_none_or(|(version, _)| u16::from_be_bytes(*version) <= VERSION),
            "{shown} was written by a newer ibscope-agent; run that one, or move the file away"
        );
        let found = Found::in_bytes(bytes.get(HEADER_BYTES..).unwrap_or_default());
        let is_cut_short = bytes.len() < HEADER_BYTES && bytes.iter().zip(MAGIC).all(|(byte, magic)| byte == magic);
        ensure!(
            header.is_some() || is_cut_short || !found.records.is_empty(),
            "{shown} is not a spool of ibscope-agent; move it away"
        );
        self.lost_records = found.lost_records();
        if self.lost_records > 0 {
            tracing::warn!(
                "{shown} is damaged: about {} of its batches are lost, and {} are whole",
                self.lost_records,
                found.records.len()
            );
        }
        self.length = Some((HEADER_BYTES + found.end) as u64);
        if header.is_none() {
            // Nothing may be added to a file without its header. If this fails, the next spill tries again.
            self.length = None;
            let _ = self.replace(&found.records);
        }
        Ok(found.records)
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

#[derive(Default)]
struct Found {
    records: Vec<Vec<u8>>,
    /// The length of each stretch that holds no whole record.
    damaged: Vec<usize>,
    /// Of the last whole record.
    end: usize,
}

impl Found {
    /// After damage, the next record is where a length and a checksum agree again.
    fn in_bytes(bytes: &[u8]) -> Self {
        let mut found = Self::default();
        while found.end < bytes.len() {
            let next = (found.end..bytes.len()).find_map(|start| Some((start, split_record(&bytes[start..])?)));
            let skipped = next.map_or(bytes.len(), |(start, _)| start) - found.end;
            found.damaged.extend((skipped > 0).then_some(skipped));
            let Some((_, (record, rest))) = next else { break };
            found.records.push(record.to_vec());
            found.end = bytes.len() - rest.len();
        }
        found
    }

    /// By the mean length of the whole ones.
    fn lost_records(&self) -> u64 {
        let whole_bytes: usize = self.records.iter().map(|record| record.len() + 2 * size_of::<u32>()).sum();
        let in_stretch =
            |bytes: usize| (bytes * self.records.len() + whole_bytes / 2).checked_div(whole_bytes).unwrap_or(0).max(1);
        self.damaged.iter().map(|&bytes| in_stretch(bytes) as u64).sum()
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
    // Zeros would pass for empty records.
    let length = Some(u32::from_be_bytes(*length) as usize).filter(|length| (1..=MAX_RECORD_BYTES).contains(length))?;
    let (record, rest) = rest.split_at_checked(length)?;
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

    #[test]
    fn damage_anywhere_costs_only_the_records_that_it_touches_and_they_are_counted() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("spool");
        let records: Vec<Vec<u8>> = (1..=6).map(|number| vec![number; 12]).collect();
        Spool::new(path.clone()).replace(&records).unwrap();
        let sound = fs::read(&path).unwrap();
        let load = |bytes: &[u8]| {
            fs::write(&path, bytes).unwrap();
            let mut spool = Spool::new(path.clone());
            (spool.load().unwrap(), spool.lost_records())
        };
        for place in (0..MAGIC.len()).chain(HEADER_BYTES..sound.len()) {
            let (mut bytes, mut left) = (sound.clone(), records.clone());
            bytes[place] ^= 0x10;
            let lost = place.checked_sub(HEADER_BYTES).map(|offset| left.remove(offset / 20));
            assert_eq!(load(&bytes), (left, u64::from(lost.is_some())), "at {place}");
        }
        let mut zeroed = sound.clone();
        zeroed[HEADER_BYTES + 20..HEADER_BYTES + 80].fill(0);
        assert_eq!(load(&zeroed), ([&records[..1], &records[4..]].concat(), 3));
        assert_eq!(load(b""), (Vec::new(), 0));
    }
}
