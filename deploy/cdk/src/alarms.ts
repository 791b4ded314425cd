// The templates' alarms.

import { Duration } from 'aws-cdk-lib';
import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as sqs from 'aws-cdk-lib/aws-sqs';
import type { Construct } from 'constructs';

import type { BackstopProps } from './props';

const EACH_MINUTE = { statistic: 'Maximum', period: Duration.minutes(1) };
/** For a state that is reported only now and then, so that silence is no recovery. */
const KEEPS_ITS_STATE = { treatMissingData: cloudwatch.TreatMissingData.IGNORE };

export function addAlarms(
  scope: Construct,
  props: BackstopProps,
  deadLetters: sqs.IQueue,
  redrive: lambda.Function | undefined,
): Record<string, cloudwatch.Alarm> {
  const alarms: Record<string, cloudwatch.Alarm> = {};
  const add = (name: string, metric: cloudwatch.Metric, alarmDescription: string, more?: Partial<cloudwatch.AlarmProps>): void => {
    alarms[name] = new cloudwatch.Alarm(scope, name, {
      metric,
      alarmDescription,
      threshold: 0,
      evaluationPeriods: 1,
      comparisonOperator: cloudwatch.ComparisonOperator.GREATER_THAN_THRESHOLD,
      treatMissingData: cloudwatch.TreatMissingData.NOT_BREACHING,
      ...more,
    });
    if (props.alarmTopic) {
      alarms[name].addAlarmAction(new SnsAction(props.alarmTopic));
    }
  };
  const ours = (metricName: string): cloudwatch.Metric =>
    new cloudwatch.Metric({ namespace: 'Backstop', metricName, dimensionsMap: { Queue: props.queue.queueName }, statistic: 'Sum' });

  add('dead-letters', deadLetters.metricApproximateNumberOfMessagesVisible(EACH_MINUTE),
    'The dead-letter queue holds messages. Run backstop dlq summary', KEEPS_ITS_STATE);
  add('arrival-rate', deadLetters.metricNumberOfMessagesSent(),
    'Dead letters are arriving quickly. Run backstop dlq summary', { threshold: props.arrivalRateAlarm ?? 10 });
  add('oldest-age', props.queue.metricApproximateAgeOfOldestMessage(),
    'A message has waited too long on the queue. Run backstop status',
    { threshold: (props.oldestAgeAlarm ?? Duration.hours(4)).toSeconds() });
  add('breaker-open', ours('BreakerOpen').with(EACH_MINUTE),
    'Most messages are failing, so messages are being held. Look for an outage', KEEPS_ITS_STATE);
  add('incident', ours('IncidentOpened'), 'One cause is hitting many messages. Run backstop status');
  add('policy-load', ours('PolicyLoadFailures'), 'The policy cannot be loaded. Run backstop doctor');
  add('park-failures', ours('ParkFailures'), 'A message could not be sent to the dead-letter queue. Run backstop doctor');
  if (props.queue.fifo) {
    add('stalled-groups', ours('StalledGroups').with({ period: Duration.hours(1) }),
      'A FIFO group is waiting behind a message that cannot succeed');
  }
  if (props.pauseAfter) {
    add('paused-too-long', ours('PauseNearRetention'), 'Messages behind the paused mapping have used half of their retention');
  }
  if (redrive) {
    add('redrive-stopped', ours('RedriveStopped'),
      'What the automatic redrive replayed came back, so it has stopped. Run backstop dlq audit');
    add('redrive-failures', redrive.metricErrors({ period: Duration.hours(1) }),
      "The automatic redrive is failing. Its log's redrive_failed line says why");
  }
  return alarms;
}
