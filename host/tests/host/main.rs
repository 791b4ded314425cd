//! Tests of the host, with real components.

mod cases;
mod components;
mod decoding;
mod diff;
mod driver;
mod leaks;
mod live;
mod release;
mod s3;
mod sandbox;
mod signing;
mod stacks;
mod support;
