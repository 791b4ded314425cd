//! What a policy may use.

use wasmtime::ResourceLimiter;

use crate::Fault;

/// The largest policy file. A Python policy takes 18 MB.
pub const MAX_FILE_BYTES: usize = 32 << 20;
/// Fuel for one call, at about one unit an instruction. An interpreter can parse a 1 MiB body with it.
pub const MAX_FUEL: u64 = 3_000_000_000;
/// Memory for one instance, over all its memories and tables.
pub const MAX_MEMORY_BYTES: usize = 64 << 20;

/// Room for a repaired body of 1 MiB, and for `describe` to list thousands of rules.
pub(super) const MAX_REPLY_BYTES: usize = 2 << 20;
pub(super) const MAX_NAME_BYTES: usize = 128;
pub(super) const MAX_REASON_BYTES: usize = 1024;

/// Counts an instance's memory. wasmtime's own limiter caps each memory, not their sum.
#[derive(Default)]
pub(super) struct Memory {
    pub(super) bytes: usize,
}

impl Memory {
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let total = self.bytes.saturating_add(bytes);
        if total > MAX_MEMORY_BYTES {
            // A plain refusal would surface as whatever the guest's allocator does next.
            return Err(Fault::OutOfMemory.into());
        }
        self.bytes = total;
        Ok(true)
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))
    }

    fn instances(&self) -> usize {
        200
    }

    fn tables(&self) -> usize {
        32
    }

    /// Each reserves 4 GiB of address space.
    fn memories(&self) -> usize {
        8
    }
}
