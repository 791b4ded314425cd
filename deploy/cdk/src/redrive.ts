import { Duration, RemovalPolicy } from 'aws-cdk-lib';
import * as events from 'aws-cdk-lib/aws-events';
import * as targets from 'aws-cdk-lib/aws-events-targets';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import * as logs from 'aws-cdk-lib/aws-logs';
import * as s3 from 'aws-cdk-lib/aws-s3';
import { Construct } from 'constructs';

import { addSettings } from './function';
import { KEPT, type Parts } from './parts';
import { redriveStatements } from './permissions';
import type { AutoRedriveProps } from './props';

/** The scheduled function that replays dead letters. It has its own role, since the consumer may not take them. */
export class AutoRedrive extends Construct {
  /** The function. */
  readonly function: lambda.Function;
  /** What everyone's `BACKSTOP_JOURNALS` should be. */
  readonly journalsUrl: string;

  constructor(scope: Construct, id: string, props: AutoRedriveProps, parts: Parts, architecture: lambda.Architecture) {
    super(scope, id);
    // Not the policy bucket, which keeps a version of every write.
    const journals = new s3.Bucket(this, 'Journals', { blockPublicAccess: s3.BlockPublicAccess.BLOCK_ALL, removalPolicy: KEPT });
    this.journalsUrl = journals.s3UrlForObject('journals');
    const logGroup = new logs.LogGroup(this, 'Logs', { retention: logs.RetentionDays.ONE_MONTH, removalPolicy: RemovalPolicy.DESTROY });
    const role = new iam.Role(this, 'Role', {
      assumedBy: new iam.ServicePrincipal('lambda.amazonaws.com'),
      inlinePolicies: { redrive: new iam.PolicyDocument({ statements: redriveStatements(parts, journals, logGroup) }) },
    });
    this.function = new lambda.Function(this, 'Function', {
      code: props.code,
      runtime: lambda.Runtime.PROVIDED_AL2023,
      handler: 'bootstrap',
      architecture,
      memorySize: 512,
      timeout: Duration.minutes(15),
      role,
      logGroup,
    });
    addSettings(this.function, {
      ...parts.settings,
      BACKSTOP_REDRIVE_QUEUE: parts.queue.queueArn,
      BACKSTOP_REDRIVE_RATE: `${props.rate ?? 100}`,
      BACKSTOP_JOURNALS: this.journalsUrl,
    });
    new events.Rule(this, 'Schedule', {
      description: "Replays the dead letters that the policy's redrive filter chooses",
      schedule: events.Schedule.rate(Duration.minutes(1)),
      targets: [new targets.LambdaFunction(this.function)],
    });
  }
}
