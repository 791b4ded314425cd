//! Making compiled code executable where `membarrier` is refused, as it may be on Lambda.
//!
//! On arm64, wasmtime's own way ends with that call, and fails without it. Code is only ever published in
//! pages that are newly mapped, and Linux brings the instruction cache up to date when such a page first
//! becomes executable. That is all that a shared library gets, too.

use std::io;
use std::sync::Arc;

use wasmtime::CustomCodeMemory;

/// None where wasmtime's own way works.
pub(super) fn without_membarrier() -> Option<Arc<dyn CustomCodeMemory>> {
    // SAFETY: the query only reports which commands there are.
    let refused = unsafe { libc::syscall(libc::SYS_membarrier, libc::MEMBARRIER_CMD_QUERY, 0) } < 0;
    refused.then(|| Arc::new(ProtectOnly) as _)
}

struct ProtectOnly;

impl CustomCodeMemory for ProtectOnly {
    fn required_alignment(&self) -> usize {
        // SAFETY: it only reads a constant of the system.
        unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
    }

    fn publish_executable(&self, code: *const u8, length: usize) -> wasmtime::Result<()> {
        protect(code, length, libc::PROT_READ | libc::PROT_EXEC)
    }

    fn unpublish_executable(&self, code: *const u8, length: usize) -> wasmtime::Result<()> {
        protect(code, length, libc::PROT_READ | libc::PROT_WRITE)
    }
}

fn protect(code: *const u8, length: usize, access: libc::c_int) -> wasmtime::Result<()> {
    // SAFETY: wasmtime passes whole pages of its own mapping, in which no code is running.
    match unsafe { libc::mprotect(code.cast_mut().cast(), length, access) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error().into()),
    }
}
