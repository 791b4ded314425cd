locals {
  redrives     = var.redrive_zip == null ? 0 : 1
  redrive_name = "${var.name}-redrive"
  journals_url = one([for bucket in aws_s3_bucket.journals : "s3://${bucket.id}/journals"])

  # It must trust the same signatures, and keep to the same window, as the consumer.
  redrive_inherits = "^BACKSTOP_(POLICY|POLICY_OPTIONAL|POLICY_KEYS|STATE_TABLE|IDEMPOTENCY_WINDOW|REDRIVE_.*|LOG|REDACT|METRICS.*)$"

  redrive_statements = var.redrive_zip == null ? [] : concat(
    [
      {
        Sid = "TakeDeadLetters"
        Action = [
          "sqs:ReceiveMessage",
          "sqs:ChangeMessageVisibility",
          "sqs:DeleteMessage",
          "sqs:GetQueueAttributes",
          "sqs:GetQueueUrl",
          "sqs:ListDeadLetterSourceQueues",
        ]
        Resource = [local.dlq_arn]
      },
      {
        Sid      = "Replay"
        Action   = ["sqs:SendMessage", "sqs:GetQueueAttributes", "sqs:GetQueueUrl"]
        Resource = [local.queue_arn]
      },
      {
        Sid      = "LoadPolicy"
        Action   = ["s3:GetObject", "s3:ListBucket"]
        Resource = [aws_s3_bucket.policies.arn, "${aws_s3_bucket.policies.arn}/policy.wasm*"]
      },
      {
        Sid      = "Journal"
        Action   = ["s3:GetObject", "s3:PutObject", "s3:ListBucket"]
        Resource = [aws_s3_bucket.journals[0].arn, "${aws_s3_bucket.journals[0].arn}/journals/*"]
      },
      {
        Sid      = "Log"
        Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
        Resource = ["${aws_cloudwatch_log_group.redrive[0].arn}:*"]
      },
    ],
    [for table in aws_dynamodb_table.state : {
      Sid      = "SeeOutages"
      Action   = ["dynamodb:GetItem"]
      Resource = [table.arn]
    }],
    [for key in compact([var.kms_key_arn]) : {
      Sid      = "Encrypt"
      Action   = ["kms:Decrypt", "kms:GenerateDataKey"]
      Resource = [key]
    }],
  )
}

# Not the policy bucket, which keeps a version of every write.
resource "aws_s3_bucket" "journals" {
  count         = local.redrives
  bucket_prefix = "${substr(lower(replace(var.name, "_", "-")), 0, 27)}-journals-"
  tags          = var.tags
}

resource "aws_s3_bucket_public_access_block" "journals" {
  count                   = local.redrives
  bucket                  = aws_s3_bucket.journals[0].id
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_cloudwatch_log_group" "redrive" {
  count             = local.redrives
  name              = "/aws/lambda/${local.redrive_name}"
  retention_in_days = 30
  tags              = var.tags
}

resource "aws_iam_role" "redrive" {
  count       = local.redrives
  name_prefix = "${substr(var.name, 0, 29)}-redrive-"
  tags        = var.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "lambda.amazonaws.com" }, Action = "sts:AssumeRole" }]
  })
}

resource "aws_iam_role_policy" "redrive" {
  count = local.redrives
  name  = "redrive"
  role  = aws_iam_role.redrive[0].name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for statement in local.redrive_statements : merge({ Effect = "Allow" }, statement)]
  })
}

resource "aws_lambda_function" "redrive" {
  count            = local.redrives
  function_name    = local.redrive_name
  filename         = var.redrive_zip
  source_code_hash = filebase64sha256(var.redrive_zip)
  runtime          = "provided.al2023"
  handler          = "bootstrap"
  memory_size      = 512
  timeout          = 900
  architectures    = [var.architecture]
  role             = aws_iam_role.redrive[0].arn
  tags             = var.tags
  depends_on       = [aws_iam_role_policy.redrive]

  environment {
    variables = merge(
      { for name, value in local.environment : name => value if can(regex(local.redrive_inherits, name)) },
      { BACKSTOP_REDRIVE_QUEUE = local.queue_arn, BACKSTOP_JOURNALS = local.journals_url },
    )
  }
}

resource "aws_cloudwatch_event_rule" "redrive" {
  count               = local.redrives
  name                = local.redrive_name
  description         = "Replays the dead letters that the policy's redrive filter chooses"
  schedule_expression = "rate(1 minute)"
  state               = var.redrive_enabled ? "ENABLED" : "DISABLED"
  tags                = var.tags
}

resource "aws_cloudwatch_event_target" "redrive" {
  count = local.redrives
  rule  = aws_cloudwatch_event_rule.redrive[0].name
  arn   = aws_lambda_function.redrive[0].arn
}

resource "aws_lambda_permission" "redrive" {
  count         = local.redrives
  action        = "lambda:InvokeFunction"
  function_name = aws_lambda_function.redrive[0].function_name
  principal     = "events.amazonaws.com"
  source_arn    = aws_cloudwatch_event_rule.redrive[0].arn
}
