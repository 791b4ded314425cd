//! Private files of JSON Lines, as exports and journals are.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, ErrorKind, Read, Seek, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use backstop_driver::private_files;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// RabbitMQ's largest message by default, of 16 MiB, with every character escaped.
const LONGEST_LINE: usize = 128 << 20;

pub(crate) struct LineWriter {
    path: PathBuf,
    file: BufWriter<File>,
}

impl LineWriter {
    /// Makes a file that only its owner can read. It never replaces one.
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let file = match private_files::create(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(Error::Exists(path.into())),
            opened => opened.map_err(Error::file(path))?,
        };
        // The file's name must outlast a power cut too. Not every file system can promise that.
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        File::open(folder).and_then(|folder| folder.sync_all()).ok();
        Ok(Self::on(file, path))
    }

    /// Opens a file to add to it. Call [`mend`](Self::mend) before writing.
    pub(crate) fn reopen(path: &Path) -> Result<Self> {
        Ok(Self::on(private_files::open_or_create(path).map_err(Error::file(path))?, path))
    }

    fn on(file: File, path: &Path) -> Self {
        Self { path: path.into(), file: BufWriter::with_capacity(1 << 16, file) }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// False if another process has the file.
    pub(crate) fn lock(&self) -> bool {
        !matches!(self.file.get_ref().try_lock(), Err(std::fs::TryLockError::WouldBlock))
    }

    /// Cuts off a last line that a crash left half written. Nothing was done on the strength of it.
    pub(crate) fn mend(&mut self) -> Result<()> {
        let file = self.file.get_ref();
        let mend = || {
            let length = file.metadata()?.len();
            let start = length.saturating_sub(LONGEST_LINE as u64);
            let mut tail = vec![0; (length - start) as usize];
            file.read_exact_at(&mut tail, start)?;
            file.set_len(start + tail.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end as u64 + 1))
        };
        mend().map_err(Error::file(&self.path))
    }

    /// Ends a last line that is whole but has no line end, as some editors leave it.
    pub(crate) fn end_line(&mut self) -> Result<()> {
        self.file.write_all(b"\n").map_err(Error::file(&self.path))
    }

    pub(crate) fn write(&mut self, value: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(value).map_err(Into::into).map_err(Error::file(&self.path))?;
        line.push(b'\n');
        // A message is deleted on the strength of its line, which must therefore be readable.
        if line.len() > LONGEST_LINE {
            return Err(Error::Refused(format!(
                "a message is too large for {}: a line takes 128 MiB",
                self.path.display()
            )));
        }
        self.file.write_all(&line).map_err(Error::file(&self.path))
    }

    /// Makes what was written outlast the process.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.file.flush().map_err(Error::file(&self.path))
    }

    /// Makes what was written outlast the machine. Writing to a removed file succeeds, so this checks that too.
    pub(crate) fn sync(&mut self) -> Result<()> {
        self.flush()?;
        let file = self.file.get_ref();
        let metadata = file.sync_data().and_then(|()| file.metadata()).map_err(Error::file(&self.path))?;
        if metadata.nlink() == 0 {
            return Err(Error::Refused(format!("{} was removed while it was being written", self.path.display())));
        }
        Ok(())
    }
}

trait Input: BufRead + Seek + Send + Sync {}

impl<T: BufRead + Seek + Send + Sync> Input for T {}

pub(crate) struct LineReader {
    path: PathBuf,
    file: Box<dyn Input>,
    bytes: Vec<u8>,
    line: u64,
}

impl LineReader {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self::new(path, BufReader::with_capacity(1 << 16, File::open(path).map_err(Error::file(path))?)))
    }

    /// Reads `input`, which errors will call `path`.
    pub(crate) fn new(path: &Path, input: impl BufRead + Seek + Send + Sync + 'static) -> Self {
        Self { path: path.into(), file: Box::new(input), bytes: Vec::new(), line: 0 }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn rewind(&mut self) -> Result<()> {
        self.line = 0;
        self.file.rewind().map_err(Error::file(&self.path))
    }

    /// The next line that is not blank.
    pub(crate) fn read<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        loop {
            self.line += 1;
            self.bytes.clear();
            let read = (&mut self.file).take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut self.bytes);
            match read.map_err(Error::file(&self.path))? {
                0 => return Ok(None),
                length if length > LONGEST_LINE => return Err(self.fault("it is over the limit of 128 MiB")),
                _ => {}
            }
            let text = str::from_utf8(&self.bytes).ok().filter(|text| !text.contains('\0'));
            let text = text.ok_or_else(|| self.fault("this is not UTF-8 text; save the file as UTF-8"))?;
            let text = text.trim_start_matches('\u{FEFF}').trim();
            if text.is_empty() {
                continue;
            }
            if text == "{" || !text.starts_with('{') {
                return Err(self.fault("each line should be one JSON object; `jq -c` writes them so"));
            }
            return serde_json::from_str(text).map_err(|error| self.fault(error.to_string().replace(" line 1 ", " ")));
        }
    }

    /// Whether the line just read ends the file with no line end, as one that is being written does.
    pub(crate) fn is_torn(&self) -> bool {
        self.bytes.len() <= LONGEST_LINE && !self.bytes.ends_with(b"\n")
    }

    /// Whether the line just read starts with `opening`, as far as it goes.
    pub(crate) fn could_start_with(&self, opening: &[u8]) -> bool {
        self.bytes.starts_with(opening) || opening.starts_with(&self.bytes)
    }

    pub(crate) fn line(&self) -> u64 {
        self.line
    }

    /// An error about the line just read.
    pub(crate) fn fault(&self, fault: impl Into<String>) -> Error {
        Error::Format { path: self.path.clone(), line: self.line, fault: fault.into() }
    }
}
