//! The embedded queue, through its file.

mod conformance;
mod versions;
