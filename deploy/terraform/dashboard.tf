locals {
  ours = [
    { title = "Outcomes", stat = "Sum", names = ["Handled", "Retried", "Held", "Unfinished", "Parked", "Discarded", "Duplicates"] },
    { title = "Failures by class", stat = "Sum", names = ["TransientFailures", "ThrottledFailures", "PermanentFailures", "UnknownFailures"] },
    { title = "Outage guard", stat = "Maximum", names = ["BreakerOpen", "ParkBudgetEmpty", "Paused", "StalledGroups", "ParkFailures"] },
    { title = "Policy", stat = "Sum", names = ["PolicySwaps", "PolicyLoadFailures", "PolicyFaults", "ShadowDisagreements"] },
  ]

  graphs = concat(
    [for graph in local.ours : {
      title   = graph.title
      stat    = graph.stat
      metrics = [for name in graph.names : [local.namespace, name, "Queue", local.queue_name]]
    }],
    [
      {
        title = "Messages waiting"
        stat  = "Maximum"
        metrics = [
          ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", local.queue_name],
          ["AWS/SQS", "ApproximateNumberOfMessagesNotVisible", "QueueName", local.queue_name],
          ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", local.dlq_name],
        ]
      },
      {
        title   = "Oldest message, in seconds"
        stat    = "Maximum"
        metrics = [for name in [local.queue_name, local.dlq_name] : ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", name]]
      },
    ],
  )
}

resource "aws_cloudwatch_dashboard" "this" {
  dashboard_name = "${var.name}-${local.region}"
  dashboard_body = jsonencode({
    widgets = [for graph in local.graphs : {
      type       = "metric"
      width      = 12
      height     = 6
      properties = merge(graph, { region = local.region, period = 60 })
    }]
  })
}
