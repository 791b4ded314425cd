//! Loads, checks, sandboxes and swaps Backstop policies.
