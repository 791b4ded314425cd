// A small Lambda runtime for `backstop run`. It reports errors as AWS's does, and tells the hook of them.
import http from 'node:http';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { pathToFileURL } from 'node:url';

const { env } = process;
const agent = new http.Agent({ keepAlive: true });

/**
 * @param {string} route
 * @param {string} [body]
 * @returns {Promise<{headers: http.IncomingHttpHeaders, body: string}>}
 */
const call = (route, body) =>
  new Promise((resolve, reject) => {
    const url = `http://${env.AWS_LAMBDA_RUNTIME_API}/2018-06-01/runtime/${route}`;
    const request = http.request(url, { agent, method: body ? 'POST' : 'GET' }, (response) =>
      text(response).then((body) => resolve({ headers: response.headers, body }), reject),
    );
    request.on('error', reject).end(body);
  });

/** @param {unknown} error */
const report = (error) =>
  JSON.stringify(
    error instanceof Error
      ? { errorType: error.name, errorMessage: error.message, trace: error.stack?.split('\n') }
      : { errorType: typeof error, errorMessage: String(error) },
  );

async function load() {
  const names = path.basename(env._HANDLER ?? '').split('.').slice(1);
  const module = await import(pathToFileURL(process.argv[1]).href);
  // What a CommonJS module exports may be seen only under `default`.
  const found = [module, module.default].map((root) => names.reduce((value, name) => value?.[name], root));
  const handler = found.find((value) => typeof value === 'function');
  if (!handler) throw new Error(`${process.argv[1]} exports no function ${names.join('.')}`);
  return handler;
}

/** @param {http.IncomingHttpHeaders} headers */
const contextOf = (headers) => ({
  awsRequestId: headers['lambda-runtime-aws-request-id'],
  invokedFunctionArn: headers['lambda-runtime-invoked-function-arn'],
  functionName: env.AWS_LAMBDA_FUNCTION_NAME,
  functionVersion: env.AWS_LAMBDA_FUNCTION_VERSION,
  memoryLimitInMB: env.AWS_LAMBDA_FUNCTION_MEMORY_SIZE,
  logGroupName: env.AWS_LAMBDA_LOG_GROUP_NAME,
  logStreamName: env.AWS_LAMBDA_LOG_STREAM_NAME,
  getRemainingTimeInMillis: () => Number(headers['lambda-runtime-deadline-ms']) - Date.now(),
});

const handler = await load().catch(async (error) => {
  await call('init/error', report(error));
  process.exit(1);
});

for (;;) {
  const { headers, body } = await call('invocation/next');
  const context = contextOf(headers);
  const [kind, reply] = await new Promise((resolve, reject) => {
    /** @type {(error: unknown, result: unknown) => void} */
    const callback = (error, result) => (error ? reject(error) : resolve(result));
    const result = handler(JSON.parse(body), context, callback);
    if (handler.length < 3 || result?.then) resolve(result);
  })
    .then((result) => ['response', JSON.stringify(result ?? null)])
    .catch((error) => {
      Reflect.get(globalThis, '$backstop')?.threw(error);
      return ['error', report(error)];
    });
  await call(`invocation/${context.awsRequestId}/${kind}`, reply);
}
