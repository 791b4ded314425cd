// A handler with no batch library, whose first bad record fails the invocation.
import { work } from './work.mjs';

/** @param {import('aws-lambda').SQSEvent} event */
export async function handler(event) {
  for (const record of event.Records) await work(record.body);
}
