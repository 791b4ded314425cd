// What the consumer and the automatic redrive both work with.

import { RemovalPolicy } from 'aws-cdk-lib';
import type * as dynamodb from 'aws-cdk-lib/aws-dynamodb';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type * as sqs from 'aws-cdk-lib/aws-sqs';

/** Whatever holds policies, state or journals outlives the stack. */
export const KEPT = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE;

export interface Parts {
  readonly queue: sqs.IQueue;
  readonly deadLetterQueue: sqs.IQueue;
  readonly policyBucket: s3.IBucket;
  readonly table?: dynamodb.ITable;
  /** The variables that name the policy and the table. */
  readonly settings: Record<string, string | undefined>;
}
