locals {
  namespace = lookup(var.environment, "BACKSTOP_METRICS_NAMESPACE", "Backstop")

  # What an alarm on one of Backstop's counts has, unless it says otherwise.
  on_a_count = {
    wanted     = true
    namespace  = local.namespace
    dimensions = tomap({ Queue = local.queue_name })
    statistic  = "Sum"
    period     = 300
    threshold  = 0
    if_missing = "notBreaching"
  }

  alarms = {
    dead-letters = merge(local.on_a_count, {
      description = "The dead-letter queue holds messages. Run backstop dlq summary"
      namespace   = "AWS/SQS"
      metric      = "ApproximateNumberOfMessagesVisible"
      dimensions  = tomap({ QueueName = local.dlq_name })
      statistic   = "Maximum"
      period      = 60
      if_missing  = "ignore"
    })
    # What SQS moves by itself does not count as sent, so only the alarm above sees it.
    arrival-rate = merge(local.on_a_count, {
      description = "Dead letters are arriving quickly. Run backstop dlq summary"
      namespace   = "AWS/SQS"
      metric      = "NumberOfMessagesSent"
      dimensions  = tomap({ QueueName = local.dlq_name })
      threshold   = var.arrival_rate_alarm
    })
    oldest-age = merge(local.on_a_count, {
      description = "A message has waited too long on the queue. Run backstop status"
      namespace   = "AWS/SQS"
      metric      = "ApproximateAgeOfOldestMessage"
      dimensions  = tomap({ QueueName = local.queue_name })
      statistic   = "Maximum"
      threshold   = var.oldest_age_alarm
    })
    incident = merge(local.on_a_count, {
      description = "One cause is hitting many messages. The log's incident_opened line names it, as does backstop status"
      metric      = "IncidentOpened"
    })
    # While messages are held or the mapping is paused, few batches report, so silence is no recovery.
    breaker-open = merge(local.on_a_count, {
      description = "Most messages are failing, so messages are being held. Look for an outage"
      metric      = "BreakerOpen"
      statistic   = "Maximum"
      period      = 60
      if_missing  = "ignore"
    })
    policy-load = merge(local.on_a_count, {
      description = "The policy cannot be loaded. Run backstop doctor"
      metric      = "PolicyLoadFailures"
    })
    park-failures = merge(local.on_a_count, {
      description = "A message could not be sent to the dead-letter queue. Run backstop doctor"
      metric      = "ParkFailures"
    })
    stalled-groups = merge(local.on_a_count, {
      wanted      = var.fifo
      description = "A FIFO group is waiting behind a message that cannot succeed"
      metric      = "StalledGroups"
      period      = 3600
    })
    redrive-stopped = merge(local.on_a_count, {
      wanted      = var.redrive_zip != null
      description = "What the automatic redrive replayed came back, so it has stopped. Run backstop dlq audit"
      metric      = "RedriveStopped"
    })
    redrive-failures = merge(local.on_a_count, {
      wanted      = var.redrive_zip != null
      description = "The automatic redrive is failing. Its log's redrive_failed line says why"
      namespace   = "AWS/Lambda"
      metric      = "Errors"
      dimensions  = tomap({ FunctionName = local.redrive_name })
      period      = 3600
    })
    paused-too-long = merge(local.on_a_count, {
      wanted      = local.pauses
      description = "Messages behind the paused mapping have used half of their retention"
      metric      = "PauseNearRetention"
    })
  }
}

resource "aws_cloudwatch_metric_alarm" "this" {
  for_each            = { for name, alarm in local.alarms : name => alarm if alarm.wanted }
  alarm_name          = "${var.name}-${each.key}"
  alarm_description   = each.value.description
  alarm_actions       = var.alarm_actions
  namespace           = each.value.namespace
  metric_name         = each.value.metric
  dimensions          = each.value.dimensions
  statistic           = each.value.statistic
  period              = each.value.period
  evaluation_periods  = 1
  comparison_operator = "GreaterThanThreshold"
  threshold           = each.value.threshold
  treat_missing_data  = each.value.if_missing
  tags                = var.tags
}
