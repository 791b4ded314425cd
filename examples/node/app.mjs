// An SQS handler that knows nothing of Backstop. Try it with the orders in the folder above.

class ValidationError extends Error {
  name = 'ValidationError';
}

/** @param {import('aws-lambda').SQSRecord} record */
export async function ship(record) {
  /** @type {{warehouse?: string, lines: {quantity: number}[]}} */
  const order = JSON.parse(record.body);
  if (order.lines.some((line) => line.quantity < 1)) throw new ValidationError('quantity must be at least 1');
  // A warehouse that is down for the first three deliveries.
  if (order.warehouse === 'north' && Number(record.attributes.ApproximateReceiveCount) <= 3) {
    throw new Error('connect ECONNREFUSED north.example.com:443');
  }
}

/** @param {import('aws-lambda').SQSEvent} event */
export async function handler(event) {
  for (const record of event.Records) await ship(record);
}
