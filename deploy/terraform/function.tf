locals {
  new_function = var.existing_function == null
  wrapped      = var.layer_zip != null
  pauses       = var.pause_after != null

  timeout       = local.new_function ? var.function.timeout : var.existing_function.timeout
  function_name = local.new_function ? aws_lambda_function.this[0].function_name : var.existing_function.name
  function_arn  = "arn:${local.partition}:lambda:${local.place}:function:${local.function_name}"
  policy_url    = "s3://${aws_s3_bucket.policies.id}/policy.wasm"

  environment = merge(
    { BACKSTOP_POLICY = local.policy_url, BACKSTOP_POLICY_OPTIONAL = "true" },
    local.wrapped ? { AWS_LAMBDA_EXEC_WRAPPER = "/opt/bin/backstop-wrap" } : {},
    var.state_table ? { BACKSTOP_STATE_TABLE = aws_dynamodb_table.state[0].name } : {},
    local.pauses ? { BACKSTOP_PAUSE_AFTER = var.pause_after } : {},
    var.environment,
  )
}

resource "aws_lambda_layer_version" "this" {
  count                    = local.wrapped ? 1 : 0
  layer_name               = "${var.name}-backstop"
  filename                 = var.layer_zip
  source_code_hash         = filebase64sha256(var.layer_zip)
  compatible_architectures = [var.architecture]
}

resource "aws_cloudwatch_log_group" "this" {
  count             = local.new_function ? 1 : 0
  name              = "/aws/lambda/${var.name}"
  retention_in_days = 30
}

resource "aws_lambda_function" "this" {
  count            = local.new_function ? 1 : 0
  function_name    = var.name
  filename         = var.function.zip
  source_code_hash = filebase64sha256(var.function.zip)
  runtime          = var.function.runtime
  handler          = var.function.handler
  memory_size      = var.function.memory_size
  timeout          = var.function.timeout
  architectures    = [var.architecture]
  layers           = aws_lambda_layer_version.this[*].arn
  role             = aws_iam_role.this[0].arn
  depends_on       = [aws_iam_role_policy.logs]

  environment {
    variables = local.environment
  }
}

resource "aws_lambda_event_source_mapping" "this" {
  count                   = try(var.existing_function.has_mapping, false) ? 0 : 1
  event_source_arn        = local.queue_arn
  function_name           = local.function_arn
  batch_size              = 10
  function_response_types = ["ReportBatchItemFailures"]
  depends_on              = [aws_iam_role_policy.backstop, aws_sqs_queue_redrive_policy.this]

  # An apply must not resume a mapping that the breaker, or a person, has paused.
  lifecycle {
    ignore_changes = [enabled]
  }
}

resource "aws_cloudwatch_event_rule" "resume" {
  count               = local.pauses ? 1 : 0
  name                = "${var.name}-resume"
  description         = "Probes a paused mapping, and resumes it when the outage is over"
  schedule_expression = "rate(1 minute)"
}

resource "aws_cloudwatch_event_target" "resume" {
  count = local.pauses ? 1 : 0
  rule  = aws_cloudwatch_event_rule.resume[0].name
  arn   = local.function_arn
  input = jsonencode({ backstop = "probe" })
}

resource "aws_lambda_permission" "resume" {
  count         = local.pauses ? 1 : 0
  action        = "lambda:InvokeFunction"
  function_name = split(":", local.function_name)[0]
  qualifier     = try(split(":", local.function_name)[1], null)
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.resume[0].arn
}
