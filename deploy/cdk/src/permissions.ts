// Exactly the calls that the function makes. CDK's own grants allow more.

import { ArnFormat, type Stack } from 'aws-cdk-lib';
import type * as dynamodb from 'aws-cdk-lib/aws-dynamodb';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type * as sqs from 'aws-cdk-lib/aws-sqs';

const SEND = ['sqs:SendMessage', 'sqs:GetQueueAttributes', 'sqs:GetQueueUrl'];

export function consumerStatements(
  queue: sqs.IQueue,
  deadLetterQueue: sqs.IQueue,
  policyBucket: s3.IBucket,
  table: dynamodb.ITable | undefined,
): iam.PolicyStatement[] {
  const statements = [
    allow('Consume', ['sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:ChangeMessageVisibility', ...SEND], [queue.queueArn]),
    allow('Park', SEND, [deadLetterQueue.queueArn]),
    // This action cannot be limited to a resource.
    allow('CheckMapping', ['lambda:ListEventSourceMappings'], ['*']),
    allow('LoadPolicy', ['s3:GetObject', 's3:ListBucket'], [policyBucket.bucketArn, policyBucket.arnForObjects('*')]),
  ];
  if (table) {
    statements.push(allow('State', ['dynamodb:GetItem', 'dynamodb:PutItem', 'dynamodb:DeleteItem'], [table.tableArn]));
  }
  const keys = [queue, deadLetterQueue].flatMap((encrypted) => encrypted.encryptionMasterKey?.keyArn ?? []);
  if (keys.length > 0) {
    statements.push(allow('Encrypt', ['kms:Decrypt', 'kms:GenerateDataKey'], keys));
  }
  return statements;
}

export function pauseStatements(stack: Stack, queue: sqs.IQueue, consumer: lambda.IFunction): iam.PolicyStatement[] {
  const mappings = stack.formatArn({
    service: 'lambda',
    resource: 'event-source-mapping',
    resourceName: '*',
    arnFormat: ArnFormat.COLON_RESOURCE_NAME,
  });
  return [
    allow('RecordPauseOnMapping', ['lambda:ListTags', 'lambda:TagResource', 'lambda:UntagResource'], [mappings], {
      'ForAllValues:StringEquals': { 'aws:TagKeys': ['backstop:pause', 'backstop:watch'] },
    }),
    allow('RecordPause', ['sqs:ListQueueTags', 'sqs:TagQueue', 'sqs:UntagQueue'], [queue.queueArn]),
    allow('Pause', ['lambda:UpdateEventSourceMapping'], [mappings], {
      ArnEquals: { 'lambda:FunctionArn': consumer.functionArn },
    }),
  ];
}

function allow(sid: string, actions: string[], resources: string[], conditions?: iam.Conditions): iam.PolicyStatement {
  return new iam.PolicyStatement({ sid, actions, resources, conditions });
}
