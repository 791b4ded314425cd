//! Backstop for AWS Lambda functions that consume SQS.
