// The event source mapping. One that the user made is never edited.

import { isDeepStrictEqual } from 'node:util';

import { Annotations, Stack } from 'aws-cdk-lib';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as sqs from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';

import type { BackstopProps } from './props';

export function addMappingIfMissing(scope: Construct, props: BackstopProps): void {
  const consumer = props.alias ?? props.function;
  const [existing] = mappingsBetween(props.queue, consumer);
  if (existing === undefined && !props.existingMapping) {
    new lambda.EventSourceMapping(scope, 'Mapping', {
      target: consumer,
      eventSourceArn: props.queue.queueArn,
      batchSize: 10,
      reportBatchItemFailures: true,
      maxConcurrency: props.maximumConcurrency,
    });
  } else if (props.maximumConcurrency !== undefined) {
    throw new Error('Backstop never edits an existing mapping, so set its maximum concurrency yourself');
  }
  if (existing && !existing.functionResponseTypes?.includes('ReportBatchItemFailures')) {
    Annotations.of(scope).addWarningV2(
      'backstop:report-batch-item-failures-off',
      `Turn on reportBatchItemFailures for ${existing.node.path}, or one failure fails its whole invocation`,
    );
  }
  scope.node.addValidation({ validate: () => secondMappings(props, consumer) });
}

/** Complaints about any further mapping of the queue to the same code. */
function secondMappings({ function: fn, queue }: BackstopProps, consumer: lambda.IFunction): string[] {
  if (mappingsBetween(queue, consumer).length > 1) {
    return [`${queue.node.path} is mapped twice; add its event source before Backstop`];
  }
  const aliases = Stack.of(fn).node.findAll().filter((part) => part instanceof lambda.Alias).filter((alias) => alias.lambda === fn);
  return [fn, ...aliases]
    .filter((other) => other !== consumer && mappingsBetween(queue, other).length > 0)
    .map((other) => other instanceof lambda.Alias ? `give ${other.aliasName} as alias` : 'leave out alias')
    .map((cure) => `${queue.node.path} is mapped to another version of the function; ${cure}`);
}

function mappingsBetween(queue: sqs.IQueue, consumer: lambda.IFunction): lambda.CfnEventSourceMapping[] {
  const stack = Stack.of(consumer);
  const isSame = (one: unknown, other: unknown): boolean => isDeepStrictEqual(stack.resolve(one), stack.resolve(other));
  return stack.node.findAll()
    .filter((part) => part instanceof lambda.CfnEventSourceMapping)
    .filter((mapping) => isSame(mapping.eventSourceArn, queue.queueArn))
    .filter((mapping) => [consumer.functionName, consumer.functionArn].some((name) => isSame(mapping.functionName, name)));
}
