// KafkaJS with kafkajs-async-retry, on the orders of the `kafka` suite.
import timers from 'node:timers/promises';
import { Kafka, logLevel } from 'kafkajs';
import retry from 'kafkajs-async-retry';

const { SERVERS = '', TOPIC = '', GROUP = '', HEALTHY, PAUSE_MS } = process.env;
const [healthy, pause] = [Number(HEALTHY), Number(PAUSE_MS)];

const kafka = new Kafka({ brokers: [SERVERS], logLevel: logLevel.ERROR });
const producer = kafka.producer();
const consumer = kafka.consumer({ groupId: GROUP });
const helper = new retry.default({ producer, groupId: GROUP, maxRetries: 1 });
await Promise.all([producer.connect(), consumer.connect()]);
await consumer.subscribe({ topics: [TOPIC, ...helper.retryTopics], fromBeginning: true });

let handled = 0;
await consumer.run({
  partitionsConsumedConcurrently: 4,
  eachMessage: helper.eachMessage(async ({ message }) => {
    try {
      JSON.parse(String(message.value));
    } catch (error) {
      throw new retry.DeadLetter(String(error));
    }
    if (pause) await timers.setTimeout(pause);
    handled += 1;
    if (handled === 1 || handled === healthy) console.log(`handled ${handled}`);
  }),
});
