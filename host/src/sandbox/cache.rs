//! Compiled code in a folder that the operator trusts.

use std::io::Write;
use std::path::{Path, PathBuf};

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::file::PolicyFile;

/// The place of one policy's code in a cache.
pub(super) struct Entry<'a> {
    folder: &'a Path,
    path: PathBuf,
}

impl<'a> Entry<'a> {
    pub(super) fn new(folder: &'a Path, file: &PolicyFile<'_>) -> Self {
        let name = format!("{}.{}.cwasm", hex::encode(file.hash()), std::env::consts::ARCH);
        Self { folder, path: folder.join(name) }
    }

    /// None if there is nothing, or only what another release of wasmtime wrote.
    pub(super) fn read(&self, engine: &Engine) -> Option<Component> {
        // SAFETY: by naming the folder, the operator vouches that only `write` fills it, and that
        // replaces a file without ever changing one.
        unsafe { Component::deserialize_file(engine, &self.path) }.ok()
    }

    /// A failure costs only time, and is usual: a deployment package is read-only.
    pub(super) fn write(&self, component: &Component) {
        if let Err(error) = self.try_write(component) {
            tracing::warn!(event = "policy_not_cached", path = %self.path.display(), %error, "cannot keep the compiled policy");
        }
    }

    fn try_write(&self, component: &Component) -> wasmtime::Result<()> {
        std::fs::create_dir_all(self.folder)?;
        // Not a temporary file, whose mode would keep a function's user from reading it.
        let draft = self.path.with_added_extension(format!("{:x}.part", getrandom::u64().unwrap_or_default()));
        let code = component.serialize()?;
        let mut file = std::fs::File::create_new(&draft)?;
        let kept =
            file.write_all(&code).and_then(|()| file.sync_all()).and_then(|()| std::fs::rename(&draft, &self.path));
        if kept.is_err() {
            // Half a file would go on filling the folder, which the handler may need.
            std::fs::remove_file(draft).ok();
        }
        Ok(kept?)
    }
}
