//! Runs Backstop against a strict model of SQS, in virtual time.
