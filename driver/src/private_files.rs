//! Files that hold messages, or records of them, are their owner's alone. They are all made here.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

const OWNER: u32 = 0o700;
const EVERYONE: u32 = 0o007;

fn options() -> OpenOptions {
    let mut options = File::options();
    options.read(true).append(true).mode(0o600);
    options
}

/// Makes a file to read and append to. It never replaces one.
pub fn create(path: &Path) -> io::Result<File> {
    options().create_new(true).open(path)
}

/// Opens a file to read and append to, making it if need be.
pub fn open_or_create(path: &Path) -> io::Result<File> {
    withdraw_from_everyone(path);
    options().create(true).open(path)
}

/// Makes a folder, and any that are missing above it.
pub fn create_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(OWNER).create(path)
}

/// Leaves a file that is open to everyone to its owner. One that is shared with only a group was
/// set so on purpose, and someone else's file is not ours to change.
pub fn withdraw_from_everyone(path: &Path) {
    let Ok(metadata) = path.metadata() else { return };
    let mode = metadata.permissions().mode();
    if metadata.is_file() && mode & EVERYONE != 0 {
        fs::set_permissions(path, Permissions::from_mode(mode & OWNER)).ok();
    }
}
