import { Duration, Stack } from 'aws-cdk-lib';
import type * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import * as dynamodb from 'aws-cdk-lib/aws-dynamodb';
import * as events from 'aws-cdk-lib/aws-events';
import * as targets from 'aws-cdk-lib/aws-events-targets';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import * as s3 from 'aws-cdk-lib/aws-s3';
import type * as sqs from 'aws-cdk-lib/aws-sqs';
import { Construct } from 'constructs';

import { addAlarms } from './alarms';
import { addSettings, addWrapper, resourceOf } from './function';
import { addMappingIfMissing } from './mapping';
import { KEPT, type Parts } from './parts';
import { consumerStatements, pauseStatements } from './permissions';
import type { AutoRedriveProps, BackstopProps } from './props';
import { AutoRedrive } from './redrive';

export type { AutoRedrive, AutoRedriveProps, BackstopProps };

/**
 * Attaches Backstop to a function and the queue that it consumes. The handler and the queues do not change.
 *
 * @example
 * new Backstop(this, 'Backstop', {
 *   function: handler,
 *   queue: orders,
 *   layer: lambda.Code.fromAsset('backstop-layer-x86_64.zip'),
 * });
 */
export class Backstop extends Construct {
  /** Holds the policy. */
  readonly policyBucket: s3.Bucket;
  /** Where to publish the policy. Until then the stock one decides. */
  readonly policyUrl: string;
  /** The state table. */
  readonly table?: dynamodb.Table;
  /** The automatic redrive, if it is on. */
  readonly autoRedrive?: AutoRedrive;
  /** The alarms, by name, such as `breaker-open`. */
  readonly alarms: Record<string, cloudwatch.Alarm>;

  constructor(scope: Construct, id: string, props: BackstopProps) {
    super(scope, id);
    if (Stack.of(props.function) !== Stack.of(this)) {
      throw new Error(`${this.node.path} must be in the stack of its function, ${props.function.node.path}`);
    }
    const deadLetterQueue = deadLetterQueueOf(props);

    this.policyBucket = new s3.Bucket(this, 'PolicyBucket', {
      versioned: true,
      blockPublicAccess: s3.BlockPublicAccess.BLOCK_ALL,
      removalPolicy: KEPT,
    });
    this.policyUrl = this.policyBucket.s3UrlForObject('policy.wasm');
    if (props.stateTable !== false || props.idempotency || props.order === 'park-key') {
      this.table = new dynamodb.Table(this, 'Table', {
        partitionKey: { name: 'pk', type: dynamodb.AttributeType.STRING },
        billingMode: dynamodb.BillingMode.PAY_PER_REQUEST,
        timeToLiveAttribute: 'expires',
        removalPolicy: KEPT,
      });
    }

    const settings = {
      BACKSTOP_POLICY: this.policyUrl,
      BACKSTOP_POLICY_OPTIONAL: 'true',
      BACKSTOP_POLICY_KEYS: props.policyKeys?.join(','),
      BACKSTOP_STATE_TABLE: this.table?.tableName,
    };
    const parts: Parts = { queue: props.queue, deadLetterQueue, policyBucket: this.policyBucket, table: this.table, settings };

    addSettings(props.function, {
      ...settings,
      BACKSTOP_MODE: props.mode ?? 'auto',
      BACKSTOP_IDEMPOTENCY: props.idempotency,
      BACKSTOP_ORDER: props.order,
      BACKSTOP_PAUSE_AFTER: props.pauseAfter && `${props.pauseAfter.toSeconds()}s`,
    });
    addWrapper(this, props.function, props.layer);

    const permissions = this.grant('Permissions', props.function, consumerStatements(parts));
    // A function that is already consuming must not run Backstop before it may.
    resourceOf(props.function).node.addDependency(permissions);
    addMappingIfMissing(this, props);
    if (props.pauseAfter) {
      this.allowPausing(props);
    }
    if (props.autoRedrive) {
      this.autoRedrive = new AutoRedrive(this, 'AutoRedrive', props.autoRedrive, parts, props.function.architecture);
    }
    this.alarms = addAlarms(this, props, deadLetterQueue, this.autoRedrive?.function);
  }

  private grant(id: string, fn: lambda.Function, statements: iam.PolicyStatement[]): iam.Policy {
    return new iam.Policy(this, id, { roles: fn.role && [fn.role], statements });
  }

  private allowPausing(props: BackstopProps): void {
    const consumer = props.alias ?? props.function;
    // These name the function, so they cannot be in the policy that it waits for.
    this.grant('PausePermissions', props.function, pauseStatements(Stack.of(this), props.queue, consumer));
    new events.Rule(this, 'ResumeSchedule', {
      description: 'Probes a paused mapping, and resumes it when the outage is over',
      schedule: events.Schedule.rate(Duration.minutes(1)),
      targets: [new targets.LambdaFunction(consumer, { event: events.RuleTargetInput.fromObject({ backstop: 'probe' }) })],
    });
  }
}

function deadLetterQueueOf({ queue, deadLetterQueue }: BackstopProps): sqs.IQueue {
  const isImported = queue.node.defaultChild === undefined;
  const named = isImported ? deadLetterQueue : (queue as sqs.Queue).deadLetterQueue?.queue;
  if (named === undefined) {
    const cure = isImported
      ? 'is imported, so give the queue that its redrive policy names as deadLetterQueue'
      : 'has no dead-letter queue; give it one that keeps messages for 14 days, and a maxReceiveCount of 20, or 30 on FIFO';
    throw new Error(`${queue.node.path} ${cure}`);
  }
  if (deadLetterQueue !== undefined && deadLetterQueue !== named) {
    throw new Error(`Backstop parks on the queue that the redrive policy of ${queue.node.path} names; leave out deadLetterQueue`);
  }
  return named;
}
