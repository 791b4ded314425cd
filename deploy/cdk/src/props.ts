import type { Duration } from 'aws-cdk-lib';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as sns from 'aws-cdk-lib/aws-sns';
import type * as sqs from 'aws-cdk-lib/aws-sqs';

/** What to attach Backstop to, and how. */
export interface BackstopProps {
  /** The function, in the same stack. It gains the layer, the variables and the permissions. */
  readonly function: lambda.Function;
  /** The alias that consumes the queue, if not the function itself. */
  readonly alias?: lambda.Alias;
  /** The queue that it consumes. */
  readonly queue: sqs.IQueue;
  /** The queue that its redrive policy names. Only an imported queue needs this. */
  readonly deadLetterQueue?: sqs.IQueue;
  /** The layer's zip, for the function's architecture. A managed runtime needs it; Rust and images do not. */
  readonly layer?: lambda.Code;

  /** How a wrapped handler is given its records. In `observe`, Backstop only says what it would have done. */
  readonly mode?: 'auto' | 'record' | 'batch' | 'observe';
  /** `message-id`, or a field such as `body.order.id`. */
  readonly idempotency?: string;
  /** What parking a message does to its FIFO group. */
  readonly order?: 'continue' | 'stall' | 'park-key';
  /** Pause the mapping once the breaker has been open this long, and schedule its resumption. */
  readonly pauseAfter?: Duration;
  /** False leaves out the table through which instances share one guard, unless idempotency or `park-key` needs it. */
  readonly stateTable?: boolean;
  /** Public keys, of which one must have signed the policy. */
  readonly policyKeys?: string[];
  /** Replay the dead letters that the policy's redrive filter chooses, on a schedule. */
  readonly autoRedrive?: AutoRedriveProps;

  /** Whether a mapping outside this stack joins the two already. One in this stack is found. */
  readonly existingMapping?: boolean;
  /** The most invocations at once that a new mapping makes, from 2 to 1,000. */
  readonly maximumConcurrency?: number;

  /** The topic that alarms notify. */
  readonly alarmTopic?: sns.ITopic;
  /** How long a message may wait on the queue before an alarm: four hours by default. */
  readonly oldestAgeAlarm?: Duration;
  /** How many dead letters may arrive in five minutes before an alarm: ten by default. */
  readonly arrivalRateAlarm?: number;
}

/** The function that replays dead letters by itself. */
export interface AutoRedriveProps {
  /** Its zip, for the architecture of the function that Backstop is attached to. */
  readonly code: lambda.Code;
  /** The most messages that it replays in a second: 100 by default. */
  readonly rate?: number;
}
