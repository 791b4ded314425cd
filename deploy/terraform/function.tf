locals {
  new_function = var.existing_function == null
  new_mapping  = !try(var.existing_function.has_mapping, false)
  wrapped      = var.layer_zip != null
  pauses       = var.pause_after != null

  timeout       = local.new_function ? var.function.timeout : var.existing_function.timeout
  function_name = local.new_function ? aws_lambda_function.this[0].function_name : var.existing_function.name
  function_arn  = "arn:${local.partition}:lambda:${local.place}:function:${local.function_name}"
  policy_url    = "s3://${aws_s3_bucket.policies.id}/policy.wasm"

  environment = merge(
    { BACKSTOP_POLICY = local.policy_url, BACKSTOP_POLICY_OPTIONAL = "true", BACKSTOP_MODE = var.mode },
    # An existing function may have other mappings, for which the module cannot vouch.
    local.new_function ? { BACKSTOP_PARTIAL_FAILURES = "true" } : {},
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
  tags              = var.tags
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
  layers           = concat(aws_lambda_layer_version.this[*].arn, var.extra_layers)
  role             = aws_iam_role.this[0].arn
  tags             = var.tags
  depends_on       = [aws_iam_role_policy.logs, aws_iam_role_policy_attachment.vpc]

  dynamic "vpc_config" {
    for_each = var.vpc[*]
    content {
      subnet_ids         = vpc_config.value.subnet_ids
      security_group_ids = vpc_config.value.security_group_ids
    }
  }

  environment {
    variables = local.environment
  }
}

resource "aws_lambda_event_source_mapping" "this" {
  count                   = local.new_mapping ? 1 : 0
  event_source_arn        = local.queue_arn
  function_name           = local.function_arn
  batch_size              = 10
  function_response_types = ["ReportBatchItemFailures"]
  tags                    = var.tags
  depends_on              = [aws_iam_role_policy.backstop, aws_sqs_queue_redrive_policy.this]

  dynamic "scaling_config" {
    for_each = var.maximum_concurrency[*]
    content {
      maximum_concurrency = scaling_config.value
    }
  }

  lifecycle {
    # An apply must neither end a pause nor remove the record that lets a probe end it.
    ignore_changes = [
      enabled,
      tags["backstop:pause"],
      tags["backstop:watch"],
    ]

    postcondition {
      condition     = self.enabled != false || local.pauses || !startswith(try(self.tags["backstop:pause"], ""), "v1 automatic")
      error_message = "The breaker has paused the mapping, and without pause_after nothing would resume it. Run `backstop resume`, or `backstop pause` to make the pause your own."
    }

    postcondition {
      condition     = self.enabled != false || !local.pauses || can(self.tags["backstop:pause"])
      error_message = "The mapping is paused, and any record of that is in the queue's tags, which an apply removes. Run `backstop resume`, or `backstop pause` to make the pause your own."
    }
  }
}

resource "aws_cloudwatch_event_rule" "resume" {
  count               = local.pauses ? 1 : 0
  name                = "${var.name}-resume"
  description         = "Probes a paused mapping, and resumes it when the outage is over"
  schedule_expression = "rate(1 minute)"
  tags                = var.tags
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
