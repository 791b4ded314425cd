//! The rule language of Backstop policies.
