//! Backstop's stock policy.
