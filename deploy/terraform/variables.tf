variable "name" {
  description = "Names the queue, the function and everything else."
  type        = string

  validation {
    condition     = can(regex("^[A-Za-z0-9_-]{1,50}$", var.name))
    error_message = "Use up to 50 letters, digits, hyphens and underscores. For a FIFO queue, set fifo = true."
  }
}

variable "function" {
  description = "The function to make. The runtime of a Rust function is provided.al2023, and its timeout is for a whole batch."
  type = object({
    zip         = string
    runtime     = string
    handler     = optional(string, "app.handler")
    memory_size = optional(number, 512)
    timeout     = optional(number, 30)
  })
  default = null

  validation {
    condition     = (var.function == null) != (var.existing_function == null)
    error_message = "Give either function or existing_function."
  }
}

variable "layer_zip" {
  description = "The layer's zip, which every runtime but provided.* needs."
  type        = string
  default     = null

  validation {
    condition     = var.layer_zip != null || try(startswith(var.function.runtime, "provided"), true)
    error_message = "A managed runtime needs layer_zip. scripts/package builds it."
  }
}

variable "architecture" {
  description = "x86_64 or arm64."
  type        = string
  default     = "x86_64"
}

variable "environment" {
  description = "The function's variables. BACKSTOP_IDEMPOTENCY and BACKSTOP_ORDER = park-key need state_table."
  type        = map(string)
  default     = {}

  validation {
    condition     = var.layer_zip == null || endswith(lookup(var.environment, "AWS_LAMBDA_EXEC_WRAPPER", "/backstop-wrap"), "/backstop-wrap")
    error_message = "Another AWS_LAMBDA_EXEC_WRAPPER would replace Backstop. Name it in BACKSTOP_NEXT_WRAPPER instead."
  }
}

variable "mode" {
  description = "How a wrapped handler is given its records. In observe, Backstop only says what it would have done."
  type        = string
  default     = "auto"

  validation {
    condition     = contains(["auto", "record", "batch", "observe"], var.mode)
    error_message = "Use auto, record, batch or observe."
  }
}

variable "extra_layers" {
  description = "The ARNs of your other layers. If one has an exec wrapper, name it in BACKSTOP_NEXT_WRAPPER."
  type        = list(string)
  default     = []

  validation {
    condition     = length(var.extra_layers) == 0 || var.existing_function == null
    error_message = "The module never edits an existing function, so give it its layers yourself."
  }
}

variable "vpc" {
  description = "Where the function runs. The subnets need NAT, or endpoints for SQS, Lambda, S3 and DynamoDB."
  type = object({
    subnet_ids         = list(string)
    security_group_ids = list(string)
  })
  default = null

  validation {
    condition     = var.vpc == null || var.existing_function == null
    error_message = "The module never edits an existing function, so give it its subnets yourself."
  }
}

variable "maximum_concurrency" {
  description = "The most invocations at once that the mapping makes, from 2 to 1000."
  type        = number
  default     = null

  validation {
    condition     = var.maximum_concurrency == null || !try(var.existing_function.has_mapping, false)
    error_message = "The module never edits an existing mapping, so set its maximum concurrency yourself."
  }
}

variable "tags" {
  description = "Tags for everything that the module makes."
  type        = map(string)
  default     = {}
}

variable "fifo" {
  description = "Whether the queue is FIFO."
  type        = bool
  default     = false
}

variable "max_receive_count" {
  description = "Left out, 20 on a standard queue, which is the most attempts that the stock policy makes, and 30 on FIFO, where Backstop cannot retry past it."
  type        = number
  default     = null
}

variable "kms_key_arn" {
  description = "The queues' key, if it is your own."
  type        = string
  default     = null
}

variable "state_table" {
  description = "Whether to make the table through which instances share one outage guard. Idempotency and park-key need it too."
  type        = bool
  default     = true
}

variable "pause_after" {
  description = "Pause the mapping once the breaker has been open this long, such as 10m, and schedule its resumption."
  type        = string
  default     = null
}

variable "redrive_zip" {
  description = "The redrive function's zip. With it, a schedule replays the dead letters that the policy's redrive filter chooses."
  type        = string
  default     = null
}

variable "redrive_enabled" {
  description = "Set it to false to stop that schedule, and keep the journals."
  type        = bool
  default     = true
}

variable "alarm_actions" {
  description = "The SNS topics that alarms notify."
  type        = list(string)
  default     = []
}

variable "oldest_age_alarm" {
  description = "Seconds that a message may wait on the queue."
  type        = number
  default     = 14400
}

variable "arrival_rate_alarm" {
  description = "New dead letters in five minutes."
  type        = number
  default     = 10
}

variable "existing_queue" {
  description = "Use this queue instead of making one. Unless it keeps its dead-letter queue, it gets a new one and a new redrive policy."
  type = object({
    name              = string
    dead_letter_queue = optional(object({ name = string }))
  })
  default = null
}

variable "existing_function" {
  description = "Use this function, with any :alias, instead of making one. Give it the outputs layer_arn and environment."
  type = object({
    name        = string
    role_name   = string
    timeout     = optional(number, 30)
    has_mapping = optional(bool, false)
  })
  default = null
}
