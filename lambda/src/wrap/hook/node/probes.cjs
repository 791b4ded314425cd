// Puts a call to `$backstop` where the runtime client and batch libraries deal with a failure.
//
// Wrapping the handler would show in its stack traces, and a bundle leaves no module to patch. A probe runs only
// after a failure, and moves no other code to another line or column.
'use strict';

const NAME = String.raw`[\w$]+`;

/**
 * `clue` is a quick first test. `rewrite` gets the match and its groups.
 * @type {{clue: string, pattern: RegExp, rewrite: (...parts: string[]) => string}[]}
 */
const PROBES = [
  {
    // AWS's runtime client, about to post an error.
    clue: ' postInvocationError(',
    pattern: new RegExp(String.raw`^ +postInvocationError\((${NAME}), id(?:, callback)?\) \{$`, 'gm'),
    rewrite: (heading, error) => `${heading} $backstop.threw(${error});`,
  },
  {
    // Powertools, which has just kept a record's error.
    clue: 'this.failureMessages.push(',
    pattern: new RegExp(String.raw`(this\.errors\.push\(${NAME}\)[;,]\s*)(this\.failureMessages\.push\()`, 'g'),
    rewrite: (_, before, call) => before + inPlaceOf(call, '$backstop.failed(this,'),
  },
  {
    // middy's sqs-partial-batch-failure, about to list a record. With no brace between, the names are in scope.
    clue: 'itemIdentifier',
    pattern: new RegExp(
      String.raw`(\{ ?status(?:: ?${NAME})?, ?reason(?:: ?${NAME})? ?\} ?= ?(${NAME})\[(${NAME})\];[^{}]{1,160})` +
        String.raw`(\{ ?itemIdentifier: ?(${NAME})\.messageId ?\})`,
      'g',
    ),
    rewrite: (_, before, results, index, item, record) =>
      before + inPlaceOf(item, `$backstop.item(${record},${results},${index})`),
  },
];

/**
 * @param {string} original
 * @param {string} replacement
 */
const inPlaceOf = (original, replacement) =>
  replacement.length > original.length ? original : replacement.padEnd(original.length);

/**
 * A module's source with its probes. Most have none, and come back as they are.
 * @param {string | Buffer} content
 */
exports.withProbes = (content) => {
  const probes = PROBES.filter(({ clue }) => content.includes(clue));
  if (probes.length === 0) return content;
  const source = probes.reduce((text, { pattern, rewrite }) => text.replace(pattern, rewrite), content.toString());
  return typeof content === 'string' ? source : Buffer.from(source);
};
