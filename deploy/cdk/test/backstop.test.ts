// Synthesises stacks and holds them against the SAM template. Two are left in dist/ for cfn-lint.

import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { App, Duration, Stack } from 'aws-cdk-lib';
import { Annotations, Match, Template } from 'aws-cdk-lib/assertions';
import * as kms from 'aws-cdk-lib/aws-kms';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import { SqsEventSource } from 'aws-cdk-lib/aws-lambda-event-sources';
import * as s3 from 'aws-cdk-lib/aws-s3';
import * as sns from 'aws-cdk-lib/aws-sns';
import * as sqs from 'aws-cdk-lib/aws-sqs';

import { Backstop, type BackstopProps } from '../src/backstop';

const SAM = readFileSync(join(__dirname, '../../../template.yaml'), 'utf8');
const MAPPING = 'AWS::Lambda::EventSourceMapping';

/** A user's stack, as it is before Backstop. */
class Shop extends Stack {
  readonly zip = lambda.Code.fromBucketV2(s3.Bucket.fromBucketName(this, 'Code', 'shop-code'), 'code.zip', { objectVersion: '1' });
  readonly deadLetters: sqs.Queue;
  readonly queue: sqs.Queue;
  readonly handler: lambda.Function;

  constructor(options: { runtime?: lambda.Runtime; fifo?: boolean; encrypted?: boolean } = {}) {
    super(new App(), 'Shop');
    const common = { fifo: options.fifo, encryptionMasterKey: options.encrypted ? new kms.Key(this, 'Key') : undefined };
    this.deadLetters = new sqs.Queue(this, 'Dead', { ...common, retentionPeriod: Duration.days(14) });
    this.queue = new sqs.Queue(this, 'Orders', { ...common, deadLetterQueue: { queue: this.deadLetters, maxReceiveCount: 20 } });
    const runtime = options.runtime ?? lambda.Runtime.PYTHON_3_13;
    this.handler = new lambda.Function(this, 'Handler', { runtime, handler: 'app.handler', code: this.zip });
  }

  attach(props: Partial<BackstopProps> = {}): Backstop {
    return new Backstop(this, 'Backstop', { function: this.handler, queue: this.queue, layer: this.zip, ...props });
  }

  /** This also fails on a circle of dependencies. */
  template(): Template {
    return Template.fromStack(this);
  }

  propertiesOf(type: string) {
    return Object.values(this.template().findResources(type)).map((resource) => resource.Properties);
  }

  variables() {
    return this.propertiesOf('AWS::Lambda::Function')[0].Environment.Variables;
  }

  statements() {
    const all = this.propertiesOf('AWS::IAM::Policy').flatMap((policy) => policy.PolicyDocument.Statement);
    return Object.fromEntries(all.map((statement) => [statement.Sid, statement]));
  }

  saveAs(name: string): void {
    writeFileSync(join(__dirname, `../${name}.template.json`), JSON.stringify(this.template().toJSON()));
  }
}

function withEverything(): Shop {
  const shop = new Shop({ fifo: true, encrypted: true });
  shop.attach({
    alias: shop.handler.addAlias('live'),
    mode: 'record',
    idempotency: 'body.order.id',
    order: 'park-key',
    pauseAfter: Duration.minutes(10),
    policyKeys: ['one', 'two'],
    autoRedrive: { code: shop.zip, rate: 20 },
    maximumConcurrency: 5,
    alarmTopic: new sns.Topic(shop, 'OnCall'),
  });
  return shop;
}

/** The lines of the SAM template from `start` to the next that is indented no further. */
function samBlock(start: string): string {
  const block = SAM.match(new RegExp(`^( *)${start}\\n(?:\\1 .*\\n)+`, 'm'));
  assert.ok(block, `the template has no ${start}`);
  return block[0];
}

function actionsIn(statement: string): string[] | undefined {
  return statement.split('Resource:')[0].match(/\b[a-z0-9]+:[A-Z]\w+/g)?.sort();
}

test('by default it adds the layer, the settings, the table and a mapping, and leaves the queues alone', () => {
  const [before, shop] = [new Shop(), new Shop()];
  const backstop = shop.attach();
  assert.deepEqual(shop.variables(), {
    AWS_LAMBDA_EXEC_WRAPPER: '/opt/bin/backstop-wrap',
    BACKSTOP_MODE: 'auto',
    BACKSTOP_POLICY: shop.resolve(`s3://${backstop.policyBucket.bucketName}/policy.wasm`),
    BACKSTOP_POLICY_OPTIONAL: 'true',
    BACKSTOP_STATE_TABLE: shop.resolve(backstop.table?.tableName),
  });
  const template = shop.template();
  template.hasResourceProperties('AWS::Lambda::LayerVersion', { LayerName: Match.stringLikeRegexp('backstop') });
  template.hasResource('AWS::Lambda::Function', {
    Properties: { Layers: [{ Ref: Match.stringLikeRegexp('BackstopLayer') }] },
    DependsOn: Match.arrayWith([Match.stringLikeRegexp('BackstopPermissions')]),
  });
  template.hasResourceProperties(MAPPING, { BatchSize: 10, FunctionResponseTypes: ['ReportBatchItemFailures'] });
  template.hasResource('AWS::S3::Bucket', {
    Properties: { VersioningConfiguration: { Status: 'Enabled' } },
    DeletionPolicy: 'RetainExceptOnCreate',
  });
  template.hasResource('AWS::DynamoDB::Table', {
    Properties: {
      BillingMode: 'PAY_PER_REQUEST',
      KeySchema: [{ AttributeName: 'pk', KeyType: 'HASH' }],
      TimeToLiveSpecification: { AttributeName: 'expires', Enabled: true },
    },
    DeletionPolicy: 'RetainExceptOnCreate',
  });
  assert.deepEqual(shop.propertiesOf('AWS::SQS::Queue'), before.propertiesOf('AWS::SQS::Queue'));

  const statements = shop.statements();
  const always = [...SAM.matchAll(/^ {10}- Sid: (\w+)/gm)].map(([, sid]) => sid);
  assert.deepEqual(Object.keys(statements), [...always, 'State']);
  assert.deepEqual(statements.Consume.Resource, shop.resolve(shop.queue.queueArn));
  assert.deepEqual(statements.Park.Resource, shop.resolve(shop.deadLetters.queueArn));
  shop.saveAs('default');
});

test('each statement allows the actions that the SAM template does, on no more', () => {
  const shop = withEverything();
  const statements = shop.statements();
  assert.ok(['Encrypt', 'Pause', 'RecordPause', 'RecordPauseOnMapping'].every((sid) => sid in statements));
  for (const sid of Object.keys(statements)) {
    const statement = statements[sid];
    const block = samBlock(`- Sid: ${sid}`);
    assert.deepEqual([statement.Action].flat().sort(), actionsIn(block), sid);
    assert.equal(statement.Resource === '*', block.includes('Resource: "*"'), sid);
    assert.equal('Condition' in statement, block.includes('Condition:'), sid);
  }
  shop.saveAs('everything');
});

test('the options become settings, and pausing probes the alias that is mapped', () => {
  const shop = withEverything();
  const variables = shop.variables();
  const { BACKSTOP_MODE, BACKSTOP_IDEMPOTENCY, BACKSTOP_ORDER, BACKSTOP_PAUSE_AFTER } = variables;
  assert.deepEqual([BACKSTOP_MODE, BACKSTOP_IDEMPOTENCY, BACKSTOP_ORDER, BACKSTOP_PAUSE_AFTER], ['record', 'body.order.id', 'park-key', '600s']);
  Object.keys(variables).forEach((name) => assert.ok(samBlock('Variables:').includes(` ${name}: `), name));

  const alias = { Ref: Match.stringLikeRegexp('HandlerAliaslive') };
  const template = shop.template();
  template.hasResourceProperties('AWS::Events::Rule', {
    ScheduleExpression: 'rate(1 minute)',
    Targets: [{ Arn: alias, Input: '{"backstop":"probe"}' }],
  });
  template.hasResourceProperties('AWS::Lambda::Permission', { FunctionName: alias, Principal: 'events.amazonaws.com' });
  template.hasResourceProperties(MAPPING, { ScalingConfig: { MaximumConcurrency: 5 } });
  assert.match(shop.statements().Pause.Condition.ArnEquals['lambda:FunctionArn'].Ref, /HandlerAliaslive/);
});

test('the automatic redrive has the role and the variables that the SAM template gives it', () => {
  const shop = withEverything();
  const [role] = shop.propertiesOf('AWS::IAM::Role').filter((each) => each.Policies);
  assert.equal(role.ManagedPolicyArns, undefined);
  const granted = role.Policies[0].PolicyDocument.Statement.map((statement: { Sid: string; Action: string | string[] }) =>
    [statement.Sid, [statement.Action].flat().sort()]);
  const blocks = samBlock('RedriveRole:').split('Sid: ').slice(1);
  assert.deepEqual(granted, blocks.map((block) => [block.match(/\w+/)?.[0], actionsIn(block)]));

  const [{ Environment: { Variables: variables } }] = shop.propertiesOf('AWS::Lambda::Function').filter((each) => each.Handler === 'bootstrap');
  assert.deepEqual(Object.keys(variables).sort(), samBlock('RedriveFunction:').match(/BACKSTOP_\w+/g)?.sort());
  assert.deepEqual([variables.BACKSTOP_REDRIVE_RATE, variables.BACKSTOP_POLICY_KEYS], ['20', 'one,two']);
  assert.deepEqual(variables.BACKSTOP_POLICY, shop.variables().BACKSTOP_POLICY);
  shop.template().hasResourceProperties('AWS::Events::Rule', {
    Targets: [{ Arn: { 'Fn::GetAtt': [Match.stringLikeRegexp('AutoRedriveFunction'), 'Arn'] } }],
  });
});

test('each alarm watches its metric as the SAM template does', () => {
  const alarms = withEverything().propertiesOf('AWS::CloudWatch::Alarm');
  assert.ok(alarms.length >= 11);
  for (const alarm of alarms) {
    const block = SAM.split('\n\n').find((resource) => resource.includes(`MetricName: ${alarm.MetricName}\n`));
    for (const name of ['Namespace', 'Statistic', 'Period', 'ComparisonOperator', 'TreatMissingData']) {
      assert.ok(`${block}\n`.includes(` ${name}: ${alarm[name]}\n`), `${name} of ${alarm.MetricName}`);
    }
    assert.equal(alarm.AlarmActions.length, 1);
  }
});

test('the table can be left out, unless a feature needs it', () => {
  for (const [more, tables] of [[{}, 0], [{ idempotency: 'message-id' }, 1], [{ order: 'park-key' }, 1]] as const) {
    const shop = new Shop({ fifo: true });
    shop.attach({ stateTable: false, ...more });
    shop.template().resourceCountIs('AWS::DynamoDB::Table', tables);
    assert.equal('State' in shop.statements(), tables === 1);
  }
});

test('a mapping that is there is kept as it is, with a warning if it does not report failures', () => {
  for (const reportBatchItemFailures of [true, false]) {
    const [before, shop] = [new Shop(), new Shop()];
    for (const each of [before, shop]) {
      each.handler.addEventSource(new SqsEventSource(each.queue, { batchSize: 3, reportBatchItemFailures }));
    }
    shop.attach();
    assert.deepEqual(shop.propertiesOf(MAPPING), before.propertiesOf(MAPPING));
    const warnings = Annotations.fromStack(shop).findWarning('*', Match.stringLikeRegexp('reportBatchItemFailures'));
    assert.equal(warnings.length, reportBatchItemFailures ? 0 : 1);
  }
  const elsewhere = new Shop();
  elsewhere.attach({ existingMapping: true });
  elsewhere.template().resourceCountIs(MAPPING, 0);
});

test('another exec wrapper runs behind Backstop, and Rust needs neither', () => {
  const traced = new Shop();
  traced.handler.addEnvironment('AWS_LAMBDA_EXEC_WRAPPER', '/opt/otel-instrument');
  traced.attach();
  assert.equal(traced.variables().BACKSTOP_NEXT_WRAPPER, '/opt/otel-instrument');
  assert.equal(traced.variables().AWS_LAMBDA_EXEC_WRAPPER, '/opt/bin/backstop-wrap');

  const rust = new Shop({ runtime: lambda.Runtime.PROVIDED_AL2023 });
  rust.attach({ layer: undefined });
  rust.template().resourceCountIs('AWS::Lambda::LayerVersion', 0);
  assert.ok(!('AWS_LAMBDA_EXEC_WRAPPER' in rust.variables()));
});

test('an imported queue comes with its dead-letter queue', () => {
  const shop = new Shop();
  const arn = 'arn:aws:sqs:eu-west-1:123456789012:refunds';
  const queue = sqs.Queue.fromQueueArn(shop, 'Refunds', arn);
  shop.attach({ queue, deadLetterQueue: sqs.Queue.fromQueueArn(shop, 'RefundsDead', `${arn}-dlq`) });
  assert.deepEqual([shop.statements().Consume.Resource, shop.statements().Park.Resource], [arn, `${arn}-dlq`]);
});

const MISTAKES: [RegExp, (shop: Shop) => unknown][] = [
  [/give backstop-layer-x86_64.zip/, (shop) => shop.attach({ layer: undefined })],
  [/has no dead-letter queue/, (shop) => shop.attach({ queue: shop.deadLetters })],
  [/is imported/, (shop) => shop.attach({ queue: sqs.Queue.fromQueueArn(shop, 'Other', shop.queue.queueArn) })],
  [/leave out deadLetterQueue/, (shop) => shop.attach({ deadLetterQueue: new sqs.Queue(shop, 'Other') })],
  [/must be in the stack of its function/, (shop) => shop.attach({ function: new Shop().handler })],
  [/never edits an existing mapping/, (shop) => shop.attach({ existingMapping: true, maximumConcurrency: 2 })],
  [/already sets BACKSTOP_POLICY/, (shop) => [shop.handler.addEnvironment('BACKSTOP_POLICY', 'mine.wasm'), shop.attach()]],
  [/attach Backstop last/, (shop) => [shop.attach(), shop.handler.addEnvironment('AWS_LAMBDA_EXEC_WRAPPER', '/opt/other')]],
  [/is mapped twice/, (shop) => [shop.attach(), shop.handler.addEventSource(new SqsEventSource(shop.queue))]],
  [/give live as alias/, (shop) => [shop.handler.addAlias('live').addEventSource(new SqsEventSource(shop.queue)), shop.attach()]],
];

for (const [cure, mistake] of MISTAKES) {
  test(`a mistake stops synthesis: ${cure.source}`, () => {
    const shop = new Shop();
    assert.throws(() => [mistake(shop), shop.template()], cure);
  });
}
