// The same work for BACKSTOP_MODE=batch: records run at once, and each failure carries its error.
import { ship } from './app.mjs';

/** @param {import('aws-lambda').SQSEvent} event */
export async function handler(event) {
  const attempts = event.Records.map((record) =>
    ship(record).then(
      () => [],
      ({ name, message, code, stack }) => [{ itemIdentifier: record.messageId, error: { name, message, code, stack } }],
    ),
  );
  return { batchItemFailures: (await Promise.all(attempts)).flat() };
}
