locals {
  role_name = local.new_function ? aws_iam_role.this[0].name : var.existing_function.role_name

  statements = concat(
    [
      {
        Sid = "Consume"
        Action = [
          "sqs:ReceiveMessage",
          "sqs:DeleteMessage",
          "sqs:ChangeMessageVisibility",
          "sqs:SendMessage",
          "sqs:GetQueueAttributes",
          "sqs:GetQueueUrl",
        ]
        Resource = [local.queue_arn]
      },
      {
        Sid      = "Park"
        Action   = ["sqs:SendMessage", "sqs:GetQueueAttributes", "sqs:GetQueueUrl"]
        Resource = [local.dlq_arn]
      },
      {
        Sid    = "CheckMapping"
        Action = ["lambda:ListEventSourceMappings"]
        # This action cannot be limited to a resource.
        Resource = ["*"]
      },
      {
        Sid      = "LoadPolicy"
        Action   = ["s3:GetObject", "s3:ListBucket"]
        Resource = [aws_s3_bucket.policies.arn, "${aws_s3_bucket.policies.arn}/*"]
      },
    ],
    [for table in aws_dynamodb_table.state : {
      Sid      = "State"
      Action   = ["dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:DeleteItem"]
      Resource = [table.arn]
    }],
    [for rule in aws_cloudwatch_event_rule.resume : {
      Sid       = "RecordPauseOnMapping"
      Action    = ["lambda:ListTags", "lambda:TagResource", "lambda:UntagResource"]
      Resource  = ["arn:${local.partition}:lambda:${local.place}:event-source-mapping:*"]
      Condition = { "ForAllValues:StringEquals" = { "aws:TagKeys" = ["backstop:pause", "backstop:watch"] } }
    }],
    [for rule in aws_cloudwatch_event_rule.resume : {
      Sid      = "RecordPause"
      Action   = ["sqs:ListQueueTags", "sqs:TagQueue", "sqs:UntagQueue"]
      Resource = [local.queue_arn]
    }],
    [for rule in aws_cloudwatch_event_rule.resume : {
      Sid       = "Pause"
      Action    = ["lambda:UpdateEventSourceMapping"]
      Resource  = ["arn:${local.partition}:lambda:${local.place}:event-source-mapping:*"]
      Condition = { ArnEquals = { "lambda:FunctionArn" = local.function_arn } }
    }],
    [for key in compact([var.kms_key_arn]) : {
      Sid      = "Encrypt"
      Action   = ["kms:Decrypt", "kms:GenerateDataKey"]
      Resource = [key]
    }],
  )
}

resource "aws_iam_role_policy" "backstop" {
  name = "${var.name}-backstop"
  role = local.role_name
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [for statement in local.statements : merge({ Effect = "Allow" }, statement)]
  })
}

resource "aws_iam_role" "this" {
  count       = local.new_function ? 1 : 0
  name_prefix = "${substr(var.name, 0, 37)}-"
  tags        = var.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Principal = { Service = "lambda.amazonaws.com" }, Action = "sts:AssumeRole" }]
  })
}

resource "aws_iam_role_policy_attachment" "vpc" {
  count      = var.vpc == null ? 0 : 1
  role       = local.role_name
  policy_arn = "arn:${local.partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"
}

resource "aws_iam_role_policy" "logs" {
  count = local.new_function ? 1 : 0
  name  = "logs"
  role  = local.role_name
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = ["logs:CreateLogStream", "logs:PutLogEvents"]
      Resource = "${aws_cloudwatch_log_group.this[0].arn}:*"
    }]
  })
}
