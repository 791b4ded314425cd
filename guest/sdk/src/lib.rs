//! Write Backstop retry and redrive policies in Rust.
