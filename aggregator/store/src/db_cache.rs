//! The Dbs that are open. A Db can be opened only once, and sled's cache size is no real bound,
//! so they are shared and few are kept.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::db::Db;
use super::{StoreError, at};

/// Beside those that are in use. A seal writes to five, and a query of yesterday reads others.
const MAX_IDLE: usize = 10;

/// The most recently used is last.
#[derive(Default)]
pub struct DbCache(Mutex<Vec<Arc<Db>>>);

impl DbCache {
    fn dbs(&self) -> MutexGuard<'_, Vec<Arc<Db>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Creates the Db if it is not there.
    pub fn open(&self, path: &Path) -> Result<Arc<Db>, StoreError> {
        Self::take(&mut self.dbs(), path)
    }

    /// `None` if the Db has been deleted since it was listed.
    pub fn open_existing(&self, path: &Path) -> Result<Option<Arc<Db>>, StoreError> {
        let mut dbs = self.dbs();
        path.exists().then(|| Self::take(&mut dbs, path)).transpose()
    }

    fn take(dbs: &mut Vec<Arc<Db>>, path: &Path) -> Result<Arc<Db>, StoreError> {
        let db = match dbs.iter().position(|db| db.path() == path) {
            Some(index) => dbs.remove(index),
            None => Arc::new(Db::open(path)?),
        };
        let is_idle = |db: &Arc<Db>| Arc::strong_count(db) == 1;
        let mut excess = (dbs.iter().filter(|db| is_idle(db)).count() + 1).saturating_sub(MAX_IDLE);
        dbs.retain(|db| {
            let goes = excess > 0 && is_idle(db);
            excess -= usize::from(goes);
            !goes
        });
        dbs.push(db.clone());
        Ok(db)
    }

    /// Frees its cache. One that is in use stays, since it could not be opened a second time.
    pub fn close(&self, path: &Path) {
        self.dbs().retain(|db| db.path() != path || Arc::strong_count(db) > 1);
    }

    /// A handle that has met a full disk never works again, so it must not be handed out.
    pub fn discard(&self, path: &Path) {
        self.dbs().retain(|db| db.path() != path);
    }

    pub fn discard_deleted(&self) {
        self.dbs().retain(|db| db.is_at_its_path());
    }

    pub fn move_away(&self, path: &Path, to: &Path) -> Result<(), StoreError> {
        let mut dbs = self.dbs();
        dbs.retain(|db| db.path() != path);
        std::fs::rename(path, to).map_err(at(path))
    }

    /// Deleting keys frees no space in sled, so only whole Dbs are ever deleted. One that is
    /// half deleted must not look like a damaged Db, so it is renamed first.
    pub fn delete(&self, path: &Path) -> Result<(), StoreError> {
        let doomed = path.with_extension("deleted");
        self.move_away(path, &doomed)?;
        std::fs::remove_dir_all(&doomed).map_err(at(&doomed))
    }

    #[cfg(test)]
    pub fn open_count(&self) -> usize {
        self.dbs().len()
    }
}
