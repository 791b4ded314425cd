// Exactly the calls that the functions make. CDK's own grants allow more.

import { ArnFormat, type Stack } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type * as sqs from 'aws-cdk-lib/aws-sqs';

import type { Parts } from './parts';

const TAKE = ['sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:ChangeMessageVisibility'];
const DESCRIBE = ['sqs:GetQueueAttributes', 'sqs:GetQueueUrl'];
const READ = ['s3:GetObject', 's3:ListBucket'];

export function consumerStatements(parts: Parts): iam.PolicyStatement[] {
  const { queue, deadLetterQueue, policyBucket, table } = parts;
  return [
    allow('Consume', [...TAKE, 'sqs:SendMessage', ...DESCRIBE], [queue.queueArn]),
    allow('Park', ['sqs:SendMessage', ...DESCRIBE], [deadLetterQueue.queueArn]),
    // This action cannot be limited to a resource.
    allow('CheckMapping', ['lambda:ListEventSourceMappings'], ['*']),
    allow('LoadPolicy', READ, [policyBucket.bucketArn, policyBucket.arnForObjects('*')]),
    ...table ? [allow('State', ['dynamodb:GetItem', 'dynamodb:PutItem', 'dynamodb:DeleteItem'], [table.tableArn])] : [],
    ...encryption(parts),
  ];
}

export function redriveStatements(parts: Parts, journals: s3.IBucket, log: logs.ILogGroup): iam.PolicyStatement[] {
  const { queue, deadLetterQueue, policyBucket, table } = parts;
  return [
    allow('TakeDeadLetters', [...TAKE, ...DESCRIBE, 'sqs:ListDeadLetterSourceQueues'], [deadLetterQueue.queueArn]),
    allow('Replay', ['sqs:SendMessage', ...DESCRIBE], [queue.queueArn]),
    allow('LoadPolicy', READ, [policyBucket.bucketArn, policyBucket.arnForObjects('policy.wasm*')]),
    allow('Journal', [...READ, 's3:PutObject'], [journals.bucketArn, journals.arnForObjects('journals/*')]),
    allow('Log', ['logs:CreateLogStream', 'logs:PutLogEvents'], [log.logGroupArn]),
    ...table ? [allow('SeeOutages', ['dynamodb:GetItem'], [table.tableArn])] : [],
    ...encryption(parts),
  ];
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

function encryption({ queue, deadLetterQueue }: Parts): iam.PolicyStatement[] {
  const keys = [queue, deadLetterQueue].flatMap((encrypted) => encrypted.encryptionMasterKey?.keyArn ?? []);
  return keys.length > 0 ? [allow('Encrypt', ['kms:Decrypt', 'kms:GenerateDataKey'], keys)] : [];
}

function allow(sid: string, actions: string[], resources: string[], conditions?: iam.Conditions): iam.PolicyStatement {
  return new iam.PolicyStatement({ sid, actions, resources, conditions });
}
