// Powertools' batch utility, with the AWS SDK sending invalid messages to the dead-letter queue.
import { SQSClient, SendMessageCommand } from '@aws-sdk/client-sqs';
import { batchHandler } from './batch.mjs';
import { work } from './work.mjs';

const sqs = new SQSClient();

export const handler = batchHandler(async (record) => {
  try {
    await work(record.body);
  } catch (error) {
    if (!(error instanceof Error && error.name === 'ValidationError')) throw error;
    const reason = JSON.stringify({ id: record.messageId, type: error.name, message: error.message });
    await sqs.send(
      new SendMessageCommand({
        QueueUrl: process.env.DLQ_URL,
        MessageBody: record.body,
        MessageAttributes: { reason: { DataType: 'String', StringValue: reason } },
      }),
    );
  }
});
