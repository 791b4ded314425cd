AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: An SQS consumer on Backstop, with its dead-letter queue, policy bucket, alarms and dashboard

Parameters:
  CodeBucket:
    Type: String
    Default: ""
    Description: The bucket that holds the zips
  FunctionKey:
    Type: String
    Default: function.zip
    Description: The function's zip
  LayerKey:
    Type: String
    Default: backstop-layer-x86_64.zip
    Description: The layer's zip. A provided.* runtime does not use it
  Runtime:
    Type: String
    Default: python3.13
    Description: Any managed runtime, or provided.al2023 for Rust
  Handler:
    Type: String
    Default: app.handler
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
  MemorySize:
    Type: Number
    Default: 512
  Timeout:
    Type: Number
    Default: 30
    Description: Seconds for a whole batch
  Mode:
    Type: String
    Default: auto
    AllowedValues: [auto, record, batch, observe]
    Description: How a wrapped handler is given its records. In observe, Backstop only says what it would have done
  ExtraLayers:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[^, ]+(,arn:[^, ]+)*)?"
    Description: The ARNs of your other layers, separated by commas
  NextWrapper:
    Type: String
    Default: ""
    Description: Another layer's exec wrapper, such as /opt/otel-instrument, to run behind Backstop
  SubnetIds:
    Type: String
    Default: ""
    AllowedPattern: "(subnet-[0-9a-f]+(,subnet-[0-9a-f]+)*)?"
    Description: Run the function in these subnets, separated by commas. They need NAT, or endpoints for SQS, Lambda, S3 and DynamoDB
  SecurityGroupIds:
    Type: String
    Default: ""
    AllowedPattern: "(sg-[0-9a-f]+(,sg-[0-9a-f]+)*)?"
    Description: Its security groups there, separated by commas
  MaximumConcurrency:
    Type: String
    Default: ""
    AllowedPattern: "([2-9]|[1-9][0-9]{1,2}|1000)?"
    Description: The most invocations at once that the mapping makes, from 2 to 1000
  Fifo:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
  VisibilityTimeout:
    Type: Number
    Default: 180
    Description: Seconds. Keep it at six times Timeout or more
  MaxReceiveCount:
    Type: String
    Default: ""
    AllowedPattern: "[0-9]*"
    Description: Left empty, 20 on a standard queue, which is the most attempts that the stock policy makes, and 30 on FIFO, where Backstop cannot retry past it
  KmsKeyArn:
    Type: String
    Default: ""
    Description: The queues' key, if it is your own
  StateTable:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Make the table through which instances share one outage guard. Idempotency and Order make it too
  Idempotency:
    Type: String
    Default: ""
    Description: message-id, or a field such as body.order.id
  Order:
    Type: String
    Default: ""
    AllowedValues: ["", continue, stall, park-key]
    Description: What parking a message does to its FIFO group
  PauseAfter:
    Type: String
    Default: ""
    Description: Pause the mapping once the breaker has been open this long, such as 10m, and schedule its resumption
  AutoRedrive:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Replay the dead letters that the policy's redrive filter chooses, on a schedule
  RedriveKey:
    Type: String
    Default: backstop-redrive-x86_64.zip
    Description: The zip of the function that does so
  RedriveRate:
    Type: Number
    Default: 100
    MinValue: 1
    MaxValue: 100000
    Description: The most messages that it replays in a second
  PolicyKeys:
    Type: String
    Default: ""
    Description: Public keys, separated by commas, of which one must have signed the policy
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: The SNS topic that alarms notify
  OldestAgeAlarm:
    Type: Number
    Default: 14400
    Description: Seconds that a message may wait on the queue
  ArrivalRateAlarm:
    Type: Number
    Default: 10
    Description: New dead letters in five minutes
  ExistingQueueArn:
    Type: String
    Default: ""
    Description: Use this queue instead of making one
  ExistingDeadLetterQueueArn:
    Type: String
    Default: ""
    Description: The queue that its redrive policy names
  ExistingFunctionName:
    Type: String
    Default: ""
    Description: Use this function, with any :alias, instead of making one. Give it the outputs LayerArn and Environment
  ExistingRoleName:
    Type: String
    Default: ""
    Description: That function's role, which gains Backstop's permissions
  ExistingMapping:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether a mapping joins the two already

Rules:
  AFunctionComesWithItsRole:
    RuleCondition: !Not [!Equals [!Ref ExistingFunctionName, ""]]
    Assertions:
      - Assert: !Not [!Equals [!Ref ExistingRoleName, ""]]
        AssertDescription: ExistingFunctionName needs ExistingRoleName
  ANewFunctionNeedsCode:
    RuleCondition: !Equals [!Ref ExistingFunctionName, ""]
    Assertions:
      - Assert: !Not [!Equals [!Ref CodeBucket, ""]]
        AssertDescription: Give CodeBucket, or ExistingFunctionName
  TheRedriveNeedsCode:
    RuleCondition: !Equals [!Ref AutoRedrive, "true"]
    Assertions:
      - Assert: !Not [!Equals [!Ref CodeBucket, ""]]
        AssertDescription: AutoRedrive needs CodeBucket, which holds its function's zip
  OnlyANewFunctionIsConfigured:
    RuleCondition: !Not [!Equals [!Ref ExistingFunctionName, ""]]
    Assertions:
      - Assert: !And [!Equals [!Ref SubnetIds, ""], !Equals [!Ref ExtraLayers, ""]]
        AssertDescription: The stack never edits an existing function, so give it its subnets and layers yourself
  OnlyANewMappingIsCapped:
    RuleCondition: !Equals [!Ref ExistingMapping, "true"]
    Assertions:
      - Assert: !Equals [!Ref MaximumConcurrency, ""]
        AssertDescription: The stack never edits an existing mapping, so set its maximum concurrency yourself
  SubnetsComeWithSecurityGroups:
    Assertions:
      - Assert: !Or
          - !And [!Equals [!Ref SubnetIds, ""], !Equals [!Ref SecurityGroupIds, ""]]
          - !And [!Not [!Equals [!Ref SubnetIds, ""]], !Not [!Equals [!Ref SecurityGroupIds, ""]]]
        AssertDescription: Give both SubnetIds and SecurityGroupIds, or neither

Conditions:
  NewQueue: !Equals [!Ref ExistingQueueArn, ""]
  NewDeadLetterQueue: !Equals [!Ref ExistingDeadLetterQueueArn, ""]
  NewFunction: !Equals [!Ref ExistingFunctionName, ""]
  NewMapping: !Equals [!Ref ExistingMapping, "false"]
  IsFifo: !Equals [!Ref Fifo, "true"]
  Wrapped: !And
    - !Not [!Equals [!Ref CodeBucket, ""]]
    - !Not [!Equals [!Ref Runtime, provided.al2023]]
    - !Not [!Equals [!Ref Runtime, provided.al2]]
  HasExtraLayers: !Not [!Equals [!Ref ExtraLayers, ""]]
  HasNextWrapper: !Not [!Equals [!Ref NextWrapper, ""]]
  InVpc: !And
    - !Not [!Equals [!Ref SubnetIds, ""]]
    - !Not [!Equals [!Ref SecurityGroupIds, ""]]
  Capped: !Not [!Equals [!Ref MaximumConcurrency, ""]]
  DefaultReceives: !Equals [!Ref MaxReceiveCount, ""]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasTable: !Or
    - !Equals [!Ref StateTable, "true"]
    - !Equals [!Ref Order, park-key]
    - !Not [!Equals [!Ref Idempotency, ""]]
  Pauses: !Not [!Equals [!Ref PauseAfter, ""]]
  Redrives: !Equals [!Ref AutoRedrive, "true"]
  Signed: !Not [!Equals [!Ref PolicyKeys, ""]]
  Notifies: !Not [!Equals [!Ref AlarmTopicArn, ""]]

Resources:
  # Whatever holds messages or policies outlives the stack.
  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Condition: NewDeadLetterQueue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      QueueName: !If [IsFifo, !Sub "${AWS::StackName}-dlq.fifo", !Sub "${AWS::StackName}-dlq"]
      FifoQueue: !If [IsFifo, true, !Ref AWS::NoValue]
      MessageRetentionPeriod: 1209600
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  Queue:
    Type: AWS::SQS::Queue
    Condition: NewQueue
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      QueueName: !If [IsFifo, !Sub "${AWS::StackName}.fifo", !Ref AWS::StackName]
      FifoQueue: !If [IsFifo, true, !Ref AWS::NoValue]
      # Half of the dead-letter queue's, because a message that SQS moves there keeps its age.
      MessageRetentionPeriod: 604800
      VisibilityTimeout: !Ref VisibilityTimeout
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      RedrivePolicy:
        deadLetterTargetArn: !If [NewDeadLetterQueue, !GetAtt DeadLetterQueue.Arn, !Ref ExistingDeadLetterQueueArn]
        maxReceiveCount: !If [DefaultReceives, !If [IsFifo, 30, 20], !Ref MaxReceiveCount]

  PolicyBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      VersioningConfiguration: {Status: Enabled}
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  Table:
    Type: AWS::DynamoDB::Table
    Condition: HasTable
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}]
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}

  Layer:
    Type: AWS::Lambda::LayerVersion
    Condition: Wrapped
    Properties:
      LayerName: !Sub "${AWS::StackName}-backstop"
      Content: {S3Bucket: !Ref CodeBucket, S3Key: !Ref LayerKey}
      CompatibleArchitectures: [!Ref Architecture]

  Logs:
    Type: AWS::Logs::LogGroup
    Condition: NewFunction
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      LogGroupName: !Sub "/aws/lambda/${AWS::StackName}"
      RetentionInDays: 30

  Role:
    Type: AWS::IAM::Role
    Condition: NewFunction
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      ManagedPolicyArns: !If
        - InVpc
        - [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AWSLambdaVPCAccessExecutionRole"]
        - !Ref AWS::NoValue
      Policies:
        - PolicyName: logs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: [logs:CreateLogStream, logs:PutLogEvents], Resource: !GetAtt Logs.Arn}

  Permissions:
    Type: AWS::IAM::Policy
    Properties:
      PolicyName: !Sub "${AWS::StackName}-backstop"
      Roles: [!If [NewFunction, !Ref Role, !Ref ExistingRoleName]]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Consume
            Effect: Allow
            Action:
              - sqs:ReceiveMessage
              - sqs:DeleteMessage
              - sqs:ChangeMessageVisibility
              - sqs:SendMessage
              - sqs:GetQueueAttributes
              - sqs:GetQueueUrl
            Resource: !If [NewQueue, !GetAtt Queue.Arn, !Ref ExistingQueueArn]
          - Sid: Park
            Effect: Allow
            Action: [sqs:SendMessage, sqs:GetQueueAttributes, sqs:GetQueueUrl]
            Resource: !If [NewDeadLetterQueue, !GetAtt DeadLetterQueue.Arn, !Ref ExistingDeadLetterQueueArn]
          - Sid: CheckMapping
            Effect: Allow
            Action: lambda:ListEventSourceMappings
            # This action cannot be limited to a resource.
            Resource: "*"
          - Sid: LoadPolicy
            Effect: Allow
            Action: [s3:GetObject, s3:ListBucket]
            Resource: [!GetAtt PolicyBucket.Arn, !Sub "${PolicyBucket.Arn}/*"]
          - !If
            - HasTable
            - Sid: State
              Effect: Allow
              Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem]
              Resource: !GetAtt Table.Arn
            - !Ref AWS::NoValue
          - !If
            - Pauses
            - Sid: RecordPauseOnMapping
              Effect: Allow
              Action: [lambda:ListTags, lambda:TagResource, lambda:UntagResource]
              Resource: !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:event-source-mapping:*"
              Condition:
                ForAllValues:StringEquals:
                  aws:TagKeys: [backstop:pause, backstop:watch]
            - !Ref AWS::NoValue
          - !If
            - Pauses
            - Sid: RecordPause
              Effect: Allow
              Action: [sqs:ListQueueTags, sqs:TagQueue, sqs:UntagQueue]
              Resource: !If [NewQueue, !GetAtt Queue.Arn, !Ref ExistingQueueArn]
            - !Ref AWS::NoValue
          - !If
            - Pauses
            - Sid: Pause
              Effect: Allow
              Action: lambda:UpdateEventSourceMapping
              Resource: !Sub "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:event-source-mapping:*"
              Condition:
                ArnEquals:
                  lambda:FunctionArn: !Sub
                    - "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}"
                    - Name: !If [NewFunction, !Ref AWS::StackName, !Ref ExistingFunctionName]
            - !Ref AWS::NoValue
          - !If
            - HasKey
            - Sid: Encrypt
              Effect: Allow
              Action: [kms:Decrypt, kms:GenerateDataKey]
              Resource: !Ref KmsKeyArn
            - !Ref AWS::NoValue

  Function:
    Type: AWS::Serverless::Function
    Condition: NewFunction
    Properties:
      FunctionName: !Ref AWS::StackName
      CodeUri: {Bucket: !Ref CodeBucket, Key: !Ref FunctionKey}
      Runtime: !Ref Runtime
      Handler: !Ref Handler
      Architectures: [!Ref Architecture]
      MemorySize: !Ref MemorySize
      Timeout: !Ref Timeout
      Role: !GetAtt Role.Arn
      Layers: !If
        - Wrapped
        - !If [HasExtraLayers, !Split [",", !Sub "${Layer},${ExtraLayers}"], [!Ref Layer]]
        - !If [HasExtraLayers, !Split [",", !Ref ExtraLayers], !Ref AWS::NoValue]
      VpcConfig: !If
        - InVpc
        - SubnetIds: !Split [",", !Ref SubnetIds]
          SecurityGroupIds: !Split [",", !Ref SecurityGroupIds]
        - !Ref AWS::NoValue
      Environment:
        Variables:
          AWS_LAMBDA_EXEC_WRAPPER: !If [Wrapped, /opt/bin/backstop-wrap, !Ref AWS::NoValue]
          BACKSTOP_POLICY: !Sub "s3://${PolicyBucket}/policy.wasm"
          BACKSTOP_POLICY_OPTIONAL: "true"
          BACKSTOP_POLICY_KEYS: !If [Signed, !Ref PolicyKeys, !Ref AWS::NoValue]
          BACKSTOP_MODE: !Ref Mode
          BACKSTOP_NEXT_WRAPPER: !If [HasNextWrapper, !Ref NextWrapper, !Ref AWS::NoValue]
          # The stack vouches only for a mapping of its own. An existing function may have others.
          BACKSTOP_PARTIAL_FAILURES: !If [NewMapping, "true", !Ref AWS::NoValue]
          BACKSTOP_IDEMPOTENCY: !Ref Idempotency
          BACKSTOP_ORDER: !Ref Order
          BACKSTOP_PAUSE_AFTER: !Ref PauseAfter
          BACKSTOP_STATE_TABLE: !If [HasTable, !Ref Table, !Ref AWS::NoValue]

  Mapping:
    Type: AWS::Lambda::EventSourceMapping
    Condition: NewMapping
    DependsOn: Permissions
    Properties:
      EventSourceArn: !If [NewQueue, !GetAtt Queue.Arn, !Ref ExistingQueueArn]
      FunctionName: !If [NewFunction, !Ref Function, !Ref ExistingFunctionName]
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      ScalingConfig: !If [Capped, {MaximumConcurrency: !Ref MaximumConcurrency}, !Ref AWS::NoValue]

  ResumeSchedule:
    Type: AWS::Events::Rule
    Condition: Pauses
    Properties:
      Description: Probes a paused mapping, and resumes it when the outage is over
      ScheduleExpression: rate(1 minute)
      Targets:
        - Id: probe
          Input: '{"backstop":"probe"}'
          Arn: !Sub
            - "arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}"
            - Name: !If [NewFunction, !Ref Function, !Ref ExistingFunctionName]

  ResumePermission:
    Type: AWS::Lambda::Permission
    Condition: Pauses
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !If [NewFunction, !Ref Function, !Ref ExistingFunctionName]
      Principal: events.amazonaws.com
      SourceArn: !GetAtt ResumeSchedule.Arn

  # Not the policy bucket, which keeps a version of every write.
  JournalBucket:
    Type: AWS::S3::Bucket
    Condition: Redrives
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true

  RedriveLogs:
    Type: AWS::Logs::LogGroup
    Condition: Redrives
    DeletionPolicy: Delete
    UpdateReplacePolicy: Delete
    Properties:
      LogGroupName: !Sub "/aws/lambda/${AWS::StackName}-redrive"
      RetentionInDays: 30

  RedriveRole:
    Type: AWS::IAM::Role
    Condition: Redrives
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: redrive
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: TakeDeadLetters
                Effect: Allow
                Action:
                  - sqs:ReceiveMessage
                  - sqs:ChangeMessageVisibility
                  - sqs:DeleteMessage
                  - sqs:GetQueueAttributes
                  - sqs:GetQueueUrl
                  - sqs:ListDeadLetterSourceQueues
                Resource: !If [NewDeadLetterQueue, !GetAtt DeadLetterQueue.Arn, !Ref ExistingDeadLetterQueueArn]
              - Sid: Replay
                Effect: Allow
                Action: [sqs:SendMessage, sqs:GetQueueAttributes, sqs:GetQueueUrl]
                Resource: !If [NewQueue, !GetAtt Queue.Arn, !Ref ExistingQueueArn]
              - Sid: LoadPolicy
                Effect: Allow
                Action: [s3:GetObject, s3:ListBucket]
                Resource: [!GetAtt PolicyBucket.Arn, !Sub "${PolicyBucket.Arn}/policy.wasm*"]
              - Sid: Journal
                Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:ListBucket]
                Resource: [!GetAtt JournalBucket.Arn, !Sub "${JournalBucket.Arn}/journals/*"]
              - Sid: Log
                Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt RedriveLogs.Arn
              - !If
                - HasTable
                - {Sid: SeeOutages, Effect: Allow, Action: dynamodb:GetItem, Resource: !GetAtt Table.Arn}
                - !Ref AWS::NoValue
              - !If
                - HasKey
                - {Sid: Encrypt, Effect: Allow, Action: [kms:Decrypt, kms:GenerateDataKey], Resource: !Ref KmsKeyArn}
                - !Ref AWS::NoValue

  RedriveFunction:
    Type: AWS::Serverless::Function
    Condition: Redrives
    Properties:
      FunctionName: !Sub "${AWS::StackName}-redrive"
      CodeUri: {Bucket: !Ref CodeBucket, Key: !Ref RedriveKey}
      Runtime: provided.al2023
      Handler: bootstrap
      Architectures: [!Ref Architecture]
      MemorySize: 512
      Timeout: 900
      Role: !GetAtt RedriveRole.Arn
      Environment:
        Variables:
          BACKSTOP_REDRIVE_QUEUE: !If [NewQueue, !GetAtt Queue.Arn, !Ref ExistingQueueArn]
          BACKSTOP_REDRIVE_RATE: !Sub "${RedriveRate}"
          BACKSTOP_JOURNALS: !Sub "s3://${JournalBucket}/journals"
          BACKSTOP_POLICY: !Sub "s3://${PolicyBucket}/policy.wasm"
          BACKSTOP_POLICY_OPTIONAL: "true"
          BACKSTOP_POLICY_KEYS: !If [Signed, !Ref PolicyKeys, !Ref AWS::NoValue]
          BACKSTOP_STATE_TABLE: !If [HasTable, !Ref Table, !Ref AWS::NoValue]

  RedriveSchedule:
    Type: AWS::Events::Rule
    Condition: Redrives
    Properties:
      Description: Replays the dead letters that the policy's redrive filter chooses
      ScheduleExpression: rate(1 minute)
      Targets: [{Id: redrive, Arn: !GetAtt RedriveFunction.Arn}]

  RedrivePermission:
    Type: AWS::Lambda::Permission
    Condition: Redrives
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref RedriveFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt RedriveSchedule.Arn

  RedriveStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Redrives
    Properties:
      AlarmName: !Sub "${AWS::StackName}-redrive-stopped"
      AlarmDescription: What the automatic redrive replayed came back, so it has stopped. Run backstop dlq audit
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: Backstop
      MetricName: RedriveStopped
      Dimensions:
        - Name: Queue
          Value: !If [NewQueue, !GetAtt Queue.QueueName, !Select [5, !Split [":", !Ref ExistingQueueArn]]]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching

  # After a failure it waits up to an hour.
  RedriveFailureAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Redrives
    Properties:
      AlarmName: !Sub "${AWS::StackName}-redrive-failures"
      AlarmDescription: The automatic redrive is failing. Its log's redrive_failed line says why
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref RedriveFunction}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub "${AWS::StackName}-dead-letters"
      AlarmDescription: The dead-letter queue holds messages. Run backstop dlq summary
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions:
        - Name: QueueName
          Value: !If [NewDeadLetterQueue, !GetAtt DeadLetterQueue.QueueName, !Select [5, !Split [":", !Ref ExistingDeadLetterQueueArn]]]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore

  # What SQS moves by itself does not count as sent, so only the alarm above sees it.
  ArrivalsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub "${AWS::StackName}-arrival-rate"
      AlarmDescription: Dead letters are arriving quickly. Run backstop dlq summary
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: AWS/SQS
      MetricName: NumberOfMessagesSent
      Dimensions:
        - Name: QueueName
          Value: !If [NewDeadLetterQueue, !GetAtt DeadLetterQueue.QueueName, !Select [5, !Split [":", !Ref ExistingDeadLetterQueueArn]]]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref ArrivalRateAlarm
      TreatMissingData: notBreaching

  AgeAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub "${AWS::StackName}-oldest-age"
      AlarmDescription: A message has waited too long on the queue. Run backstop status
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: AWS/SQS
      MetricName: ApproximateAgeOfOldestMessage
      Dimensions:
        - Name: QueueName
          Value: !If [NewQueue, !GetAtt Queue.QueueName, !Select [5, !Split [":", !Ref ExistingQueueArn]]]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref OldestAgeAlarm
      TreatMissingData: notBreaching

  # While messages are held or the mapping is paused, few batches report, so silence is no recovery.
  BreakerAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub "${AWS::StackName}-breaker-open"
      AlarmDescription: Most messages are failing, so messages are being held. Look for an outage
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: Backstop
      MetricName: BreakerOpen
      Dimensions:
        - Name: Queue
          Value: !If [NewQueue, !GetAtt Queue.QueueName, !Select [5, !Split [":", !Ref ExistingQueueArn]]]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: ignore

  IncidentAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub "${AWS::StackName}-incident"
      AlarmDescription: One cause is hitting many messages. The log's incident_opened line names it, as does backstop status
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: Backstop
      MetricName: IncidentOpened
      Dimensions:
        - Name: Queue
          Value: !If [NewQueue, !GetAtt Queue.QueueName, !Select [5, !Split [":", !Ref ExistingQueueArn]]]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching

  PolicyLoadAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub "${AWS::StackName}-policy-load"
      AlarmDescription: The policy cannot be loaded. Run backstop doctor
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: Backstop
      MetricName: PolicyLoadFailures
      Dimensions:
        - Name: Queue
          Value: !If [NewQueue, !GetAtt Queue.QueueName, !Select [5, !Split [":", !Ref ExistingQueueArn]]]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching

  ParkFailureAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub "${AWS::StackName}-park-failures"
      AlarmDescription: A message could not be sent to the dead-letter queue. Run backstop doctor
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: Backstop
      MetricName: ParkFailures
      Dimensions:
        - Name: Queue
          Value: !If [NewQueue, !GetAtt Queue.QueueName, !Select [5, !Split [":", !Ref ExistingQueueArn]]]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching

  StalledAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: IsFifo
    Properties:
      AlarmName: !Sub "${AWS::StackName}-stalled-groups"
      AlarmDescription: A FIFO group is waiting behind a message that cannot succeed
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: Backstop
      MetricName: StalledGroups
      Dimensions:
        - Name: Queue
          Value: !If [NewQueue, !GetAtt Queue.QueueName, !Select [5, !Split [":", !Ref ExistingQueueArn]]]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching

  RetentionAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: Pauses
    Properties:
      AlarmName: !Sub "${AWS::StackName}-paused-too-long"
      AlarmDescription: Messages behind the paused mapping have used half of their retention
      AlarmActions: !If [Notifies, [!Ref AlarmTopicArn], !Ref AWS::NoValue]
      Namespace: Backstop
      MetricName: PauseNearRetention
      Dimensions:
        - Name: Queue
          Value: !If [NewQueue, !GetAtt Queue.QueueName, !Select [5, !Split [":", !Ref ExistingQueueArn]]]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub "${AWS::StackName}-${AWS::Region}"
      DashboardBody: !Sub
        - |
          {"widgets": [
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Outcomes", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
                ["Backstop", "Handled", "Queue", "${QueueName}"],
                ["Backstop", "Retried", "Queue", "${QueueName}"],
                ["Backstop", "Held", "Queue", "${QueueName}"],
                ["Backstop", "Unfinished", "Queue", "${QueueName}"],
                ["Backstop", "Parked", "Queue", "${QueueName}"],
                ["Backstop", "Discarded", "Queue", "${QueueName}"],
                ["Backstop", "Duplicates", "Queue", "${QueueName}"]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Failures by class", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
                ["Backstop", "TransientFailures", "Queue", "${QueueName}"],
                ["Backstop", "ThrottledFailures", "Queue", "${QueueName}"],
                ["Backstop", "PermanentFailures", "Queue", "${QueueName}"],
                ["Backstop", "UnknownFailures", "Queue", "${QueueName}"]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Messages waiting", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
                ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${QueueName}"],
                ["AWS/SQS", "ApproximateNumberOfMessagesNotVisible", "QueueName", "${QueueName}"],
                ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterName}"]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Oldest message, in seconds", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
                ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${QueueName}"],
                ["AWS/SQS", "ApproximateAgeOfOldestMessage", "QueueName", "${DeadLetterName}"]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Outage guard", "region": "${AWS::Region}", "stat": "Maximum", "period": 60, "metrics": [
                ["Backstop", "BreakerOpen", "Queue", "${QueueName}"],
                ["Backstop", "ParkBudgetEmpty", "Queue", "${QueueName}"],
                ["Backstop", "Paused", "Queue", "${QueueName}"],
                ["Backstop", "StalledGroups", "Queue", "${QueueName}"],
                ["Backstop", "ParkFailures", "Queue", "${QueueName}"]]}},
            {"type": "metric", "width": 12, "height": 6, "properties": {
              "title": "Policy", "region": "${AWS::Region}", "stat": "Sum", "period": 60, "metrics": [
                ["Backstop", "PolicySwaps", "Queue", "${QueueName}"],
                ["Backstop", "PolicyLoadFailures", "Queue", "${QueueName}"],
                ["Backstop", "PolicyFaults", "Queue", "${QueueName}"],
                ["Backstop", "ShadowDisagreements", "Queue", "${QueueName}"]]}}
          ]}
        - QueueName: !If [NewQueue, !GetAtt Queue.QueueName, !Select [5, !Split [":", !Ref ExistingQueueArn]]]
          DeadLetterName: !If [NewDeadLetterQueue, !GetAtt DeadLetterQueue.QueueName, !Select [5, !Split [":", !Ref ExistingDeadLetterQueueArn]]]

Outputs:
  QueueArn:
    Value: !If [NewQueue, !GetAtt Queue.Arn, !Ref ExistingQueueArn]
  DeadLetterQueueArn:
    Description: If the queue is yours and this is new, name it in the queue's redrive policy
    Value: !If [NewDeadLetterQueue, !GetAtt DeadLetterQueue.Arn, !Ref ExistingDeadLetterQueueArn]
  PolicyUrl:
    Description: Where to publish the policy
    Value: !Sub "s3://${PolicyBucket}/policy.wasm"
  JournalsUrl:
    Condition: Redrives
    Description: What everyone's BACKSTOP_JOURNALS should be
    Value: !Sub "s3://${JournalBucket}/journals"
  RoleName:
    Description: Add your handler's own permissions to this role
    Value: !If [NewFunction, !Ref Role, !Ref ExistingRoleName]
  LayerArn:
    Condition: Wrapped
    Value: !Ref Layer
  Environment:
    Description: The variables that an existing function needs
    Value: !Join
      - ""
      - - !If [Wrapped, "AWS_LAMBDA_EXEC_WRAPPER=/opt/bin/backstop-wrap,", ""]
        - !If [HasTable, !Sub "BACKSTOP_STATE_TABLE=${Table},BACKSTOP_IDEMPOTENCY=${Idempotency},", ""]
        - !If [IsFifo, !Sub "BACKSTOP_ORDER=${Order},", ""]
        - !If [HasNextWrapper, !Sub "BACKSTOP_NEXT_WRAPPER=${NextWrapper},", ""]
        - !If [Pauses, !Sub "BACKSTOP_PAUSE_AFTER=${PauseAfter},", ""]
        - !Sub "BACKSTOP_MODE=${Mode},BACKSTOP_POLICY=s3://${PolicyBucket}/policy.wasm,BACKSTOP_POLICY_OPTIONAL=true"
