locals {
  new_queue = var.existing_queue == null
  new_dlq   = local.new_queue ? true : var.existing_queue.dead_letter_queue == null
  suffix    = var.fifo ? ".fifo" : ""

  queue_name = local.new_queue ? aws_sqs_queue.queue[0].name : var.existing_queue.name
  queue_arn  = local.new_queue ? aws_sqs_queue.queue[0].arn : data.aws_sqs_queue.queue[0].arn
  queue_url  = local.new_queue ? aws_sqs_queue.queue[0].url : data.aws_sqs_queue.queue[0].url
  dlq_name   = local.new_dlq ? aws_sqs_queue.dlq[0].name : var.existing_queue.dead_letter_queue.name
  dlq_arn    = local.new_dlq ? aws_sqs_queue.dlq[0].arn : data.aws_sqs_queue.dlq[0].arn
}

data "aws_sqs_queue" "queue" {
  count = local.new_queue ? 0 : 1
  name  = var.existing_queue.name
}

data "aws_sqs_queue" "dlq" {
  count = local.new_dlq ? 0 : 1
  name  = var.existing_queue.dead_letter_queue.name
}

resource "aws_sqs_queue" "queue" {
  count                      = local.new_queue ? 1 : 0
  name                       = "${var.name}${local.suffix}"
  fifo_queue                 = var.fifo
  kms_master_key_id          = var.kms_key_arn
  visibility_timeout_seconds = 6 * local.timeout
  max_message_size           = 1048576
  tags                       = var.tags

  # Half of the dead-letter queue's, because a message that SQS moves there keeps its age.
  message_retention_seconds = 604800
}

resource "aws_sqs_queue" "dlq" {
  count                     = local.new_dlq ? 1 : 0
  name                      = "${var.name}-dlq${local.suffix}"
  fifo_queue                = var.fifo
  kms_master_key_id         = var.kms_key_arn
  max_message_size          = 1048576
  message_retention_seconds = 1209600
  tags                      = var.tags
}

resource "aws_sqs_queue_redrive_policy" "this" {
  count     = local.new_dlq ? 1 : 0
  queue_url = local.queue_url
  redrive_policy = jsonencode({
    deadLetterTargetArn = local.dlq_arn
    maxReceiveCount     = coalesce(var.max_receive_count, var.fifo ? 30 : 20)
  })
}
