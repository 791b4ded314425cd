//! Has no code. Its doctests are the Rust examples of the README and the docs, which `build.rs` gathers.

#[cfg(doctest)]
mod examples {
    include!(concat!(env!("OUT_DIR"), "/examples.rs"));
}
