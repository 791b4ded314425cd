output "queue_arn" {
  description = "The queue."
  value       = local.queue_arn
}

output "queue_url" {
  description = "Where producers send."
  value       = local.queue_url
}

output "dead_letter_queue_arn" {
  description = "The dead-letter queue."
  value       = local.dlq_arn
}

output "policy_url" {
  description = "Where to publish the policy."
  value       = local.policy_url
}

output "journals_url" {
  description = "With automatic redrive, what everyone's BACKSTOP_JOURNALS should be."
  value       = local.journals_url
}

output "role_name" {
  description = "Add your handler's own permissions to this role."
  value       = local.role_name
}

output "layer_arn" {
  description = "The layer, if there is one."
  value       = one(aws_lambda_layer_version.this[*].arn)
}

output "environment" {
  description = "The variables that an existing function needs."
  value       = local.environment
}
