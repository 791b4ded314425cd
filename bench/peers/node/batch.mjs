// Powertools' batch utility, as its guide sets it up.
import {
  BatchProcessor,
  EventType,
  SqsFifoPartialProcessorAsync,
  processPartialResponse,
} from '@aws-lambda-powertools/batch';
import { work } from './work.mjs';

const standard = new BatchProcessor(EventType.SQS);
const fifo = new SqsFifoPartialProcessorAsync();

/**
 * @param {(record: import('aws-lambda').SQSRecord) => Promise<void>} each
 * @returns {import('aws-lambda').SQSHandler}
 */
export const batchHandler = (each) => async (event, context) =>
  processPartialResponse(event, each, event.Records[0].eventSourceARN.endsWith('.fifo') ? fifo : standard, { context });

export const handler = batchHandler((record) => work(record.body));
