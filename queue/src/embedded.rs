//! The names of embedded queues.

use std::path::Path;

use backstop_embedded::{Embedded, QueueOptions};

use crate::{OpenError, Opened};

/// A file, and perhaps one of the queues within it.
pub(crate) struct Place<'a> {
    path: &'a Path,
    queue: Option<&'a str>,
}

impl<'a> Place<'a> {
    /// None unless `name` has a file's ending, which no other broker's names do.
    pub(crate) fn of(name: &'a str) -> Option<Self> {
        let is_file = |path: &str| {
            let extension = Path::new(path).extension().unwrap_or_default();
            !path.contains("://")
                && ["db", "sqlite", "sqlite3"].iter().any(|known| extension.eq_ignore_ascii_case(known))
        };
        match name.rsplit_once('#') {
            _ if is_file(name) => Some(Self { path: Path::new(name), queue: None }),
            Some((path, queue)) if is_file(path) => {
                Some(Self { path: Path::new(path), queue: Some(queue).filter(|queue| !queue.is_empty()) })
            }
            _ => None,
        }
    }

    pub(crate) async fn open(&self) -> Result<Opened, OpenError> {
        let file = Embedded::open(self.path)?;
        let name = self.queue_in(&file)?.ok_or_else(|| OpenError::EmptyFile(self.path.display().to_string()))?;
        opened(file, &name).await
    }

    pub(crate) async fn create(&self, options: QueueOptions) -> Result<Opened, OpenError> {
        let file = Embedded::create(self.path)?;
        let stem = || self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = self.queue_in(&file)?.unwrap_or_else(stem);
        file.ensure_queue(&name, options)?;
        opened(file, &name).await
    }

    fn queue_in(&self, file: &Embedded) -> Result<Option<String>, OpenError> {
        Ok(self.queue.map(Into::into).or(file.queues()?.into_iter().next()))
    }
}

async fn opened(file: Embedded, name: &str) -> Result<Opened, OpenError> {
    Ok(Opened { text_limits: backstop_sqs::LIMITS, ..Opened::describing(file, name).await? })
}
