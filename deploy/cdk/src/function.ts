// What the function itself gains: Backstop's variables, and the wrapper.

import { Stack } from 'aws-cdk-lib';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import type { Construct } from 'constructs';

const EXEC_WRAPPER = 'AWS_LAMBDA_EXEC_WRAPPER';
const WRAPPER_PATH = '/opt/bin/backstop-wrap';

export function resourceOf(fn: lambda.Function): lambda.CfnFunction {
  return fn.node.defaultChild as lambda.CfnFunction;
}

/** Sets those of `settings` that have a value. It never replaces one of the function's own. */
export function addSettings(fn: lambda.Function, settings: Record<string, string | undefined>): void {
  const own = variablesOf(fn);
  for (const [name, value] of Object.entries(settings)) {
    if (name in own) {
      throw new Error(`${fn.node.path} already sets ${name}; leave that to one Backstop construct`);
    }
    if (value) {
      fn.addEnvironment(name, value);
    }
  }
}

/** Puts Backstop in front of a managed runtime, and of any exec wrapper that the function has. */
export function addWrapper(scope: Construct, fn: lambda.Function, code: lambda.Code | undefined): void {
  const startsItself = fn.runtime === lambda.Runtime.FROM_IMAGE || fn.runtime.name.startsWith('provided');
  if (startsItself) {
    if (code) {
      throw new Error(`${fn.node.path} has no managed runtime, so its own code must hold Backstop; leave out layer`);
    }
    return;
  }
  if (!code) {
    throw new Error(`${fn.node.path} has a managed runtime, so give backstop-layer-${fn.architecture.name}.zip as layer`);
  }
  fn.addLayers(new lambda.LayerVersion(scope, 'Layer', {
    code,
    // `backstop doctor` knows the layer by this word.
    layerVersionName: `backstop-${scope.node.addr}`,
    compatibleArchitectures: [fn.architecture],
  }));

  const earlier = variablesOf(fn)[EXEC_WRAPPER];
  if (earlier !== undefined && earlier !== WRAPPER_PATH) {
    if (typeof earlier !== 'string') {
      throw new Error(`${fn.node.path} computes its ${EXEC_WRAPPER}; set that as BACKSTOP_NEXT_WRAPPER instead`);
    }
    addSettings(fn, { BACKSTOP_NEXT_WRAPPER: earlier });
  }
  fn.addEnvironment(EXEC_WRAPPER, WRAPPER_PATH);
  scope.node.addValidation({
    validate: () => variablesOf(fn)[EXEC_WRAPPER] === WRAPPER_PATH
      ? []
      : [`Something replaced ${EXEC_WRAPPER} after Backstop set it; attach Backstop last, and it runs both`],
  });
}

function variablesOf(fn: lambda.Function): Record<string, unknown> {
  return Stack.of(fn).resolve(resourceOf(fn).environment)?.variables ?? {};
}
