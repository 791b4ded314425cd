// 12,000 dead letters of mixed causes, as an export. They are the same on every run, but for their times.

const HOUR_MS = 3_600_000;
const SPAN_HOURS = 14;
/** The consumer was deployed this many hours ago. */
const DEPLOY_AGE = 4;

/** If a page ever took this for markup, it would set a flag or add an element that the test looks for. */
export const HOSTILE = `<img id="injected" src=x onerror="window.injected=1"><script>window.injected=1</script>'"`;
/** JavaScript would round this number. */
export const LARGE_NUMBER = '12345678901234567891';

/**
 * @typedef {object} Kind
 * @property {number} count
 * @property {[from: number, to: number]} ages In hours.
 * @property {boolean} [isSteady] Otherwise its arrivals rise and fall.
 * @property {(number: number) => object} context
 * @property {(number: number) => unknown} [body]
 */

/** @type {(file: string, name: string, line: string) => string} */
const stack = (file, name, line) =>
  [
    'Traceback (most recent call last):',
    '  File "/var/task/handler.py", line 31, in handle',
    '    process(json.loads(record["body"]))',
    `  File "/var/task/${file}", line 88, in ${name}`,
    `    ${line}`,
  ].join('\n');

const permanent = { reason: 'permanent', class: 'permanent', attempts: 1, receives: 1 };
const exhausted = { reason: 'exhausted', attempts: 15, receives: 15, step: 15 };

/** @type {Kind[]} */
const KINDS = [
  {
    count: 5200,
    ages: [SPAN_HOURS, 0],
    isSteady: true,
    context: (number) => ({
      ...permanent,
      rule: 'stock/validation',
      error: {
        type: 'ValidationError',
        message: `line ${1 + (number % 9)} has no quantity`,
        stack: stack('orders.py', 'validate', 'check(line)'),
      },
    }),
  },
  {
    count: 3400,
    ages: [11.5, 7],
    context: () => ({
      ...exhausted,
      class: 'transient',
      rule: 'stock/timeout',
      error: {
        type: 'ReadTimeout',
        message: 'the tax service did not answer in 30 s',
        stack: stack('tax.py', 'quote', 'session.post(url)'),
        causes: [{ type: 'TimeoutError', message: 'timed out' }],
      },
    }),
  },
  {
    count: 1500,
    ages: [7.5, 4.5],
    context: () => ({
      ...exhausted,
      class: 'throttled',
      rule: 'stock/throttled',
      error: {
        type: 'HTTPError',
        message: 'Too Many Requests',
        status: 429,
        stack: stack('payments.py', 'charge', 'reply.raise_for_status()'),
      },
    }),
  },
  {
    count: 1190,
    ages: [DEPLOY_AGE - 0.01, 0],
    context: (number) => ({
      ...permanent,
      rule: 'ledger',
      error: {
        type: 'LedgerClosed',
        message: `ledger ${202_600 + (number % 12)} is closed`,
        stack: stack('ledger.py', 'post', 'ledger.append(entry)'),
      },
    }),
  },
  {
    count: 600,
    ages: [SPAN_HOURS, 0],
    isSteady: true,
    context: () => ({
      ...exhausted,
      class: 'unknown',
      rule: 'stock/unknown',
      error: {
        type: 'KeyError',
        message: "'discount'",
        stack: stack('pricing.py', 'total', 'order["discount"]'),
      },
    }),
  },
  { count: 108, ages: [SPAN_HOURS, 0], isSteady: true, context: () => ({ state: 'copy' }) },
];

/** @type {Kind[]} */
const AWKWARD = [
  {
    count: 1,
    ages: [9, 9],
    body: () => HOSTILE + '\u202e',
    context: () => ({
      ...permanent,
      id: HOSTILE,
      rule: HOSTILE,
      policy: HOSTILE,
      error: {
        type: 'TemplateError',
        message: `cannot render ${HOSTILE}`,
        stack: HOSTILE,
        causes: [{ type: HOSTILE, message: HOSTILE }],
      },
    }),
  },
  {
    count: 1,
    ages: [9, 9],
    body: () => ({ base64: 'iVBORw0KGgoAAAANSUhEUv/+' }),
    context: () => ({
      ...permanent,
      id: 'binary',
      rule: 'stock/decode',
      error: {
        type: 'UnicodeDecodeError',
        message: 'invalid start byte',
        stage: 'decode',
      },
    }),
  },
];

/** @param {number} number */
function order(number) {
  const customer = { id: number % 500, tier: number % 5 ? 'standard' : 'gold' };
  const lines = [{ sku: `sku-${number % 40}`, quantity: 1 + (number % 3) }];
  return `${JSON.stringify({ id: `o-${number}`, customer, lines, currency: 'EUR' }).slice(0, -1)},"invoice":${LARGE_NUMBER}}`;
}

/**
 * From 0 to 1, and scattered.
 * @param {number} seed
 */
function scatter(seed) {
  return Math.abs(Math.sin(seed) * 10_000) % 1;
}

/** @param {number} number */
function firstId(number) {
  const digits = (/** @type {number} */ seed) =>
    Math.floor(scatter(seed) * 2 ** 32)
      .toString(16)
      .padStart(8, '0');
  return `${digits(number + 0.5)}-${digits(number + 0.25).slice(4)}-4000-8000-${String(number).padStart(12, '0')}`;
}

export function backlog() {
  const now = Date.now();
  const lines = [];
  for (const {
    count,
    ages: [oldest, newest],
    isSteady,
    context,
    body = order,
  } of [...KINDS, ...AWKWARD]) {
    for (let turn = 0; turn < count; turn += 1) {
      /** @type {number} */
      const number = lines.length + 1;
      const along = isSteady ? scatter(number) : (scatter(number) + scatter(number + 0.1)) / 2;
      const age = newest + (oldest - newest) * along;
      const before = (/** @type {number} */ ms) => new Date(now - age * HOUR_MS - ms).toISOString();
      const past = {
        id: firstId(number),
        source: 'orders',
        at: before(0),
        sent_at: before(95_000),
        first_failure_at: before(94_000),
        last_failure_at: before(20),
        consumer: age < DEPLOY_AGE ? 'orders:42' : 'orders:41',
        ...context(number),
      };
      const tenant = body === order ? ['acme', 'globex', 'initech'][number % 3] : HOSTILE;
      const attributes = { tenant: { type: 'String', text: tenant } };
      const record = { v: 2, message_id: `m-${number}`, queue: 'orders-dlq', sent_at: past.at, attributes };
      lines.push(JSON.stringify({ ...record, context: past, body: body(number) }));
    }
  }
  return lines.join('\n');
}
