# shellcheck shell=sh
# The commands that build, test and release policies.

expect 0 '3 rules of its own' backstop policy build rules.toml -o policy.wasm --cases cases.toml
expect 0 '4 rules of its own' backstop policy build more-rules.toml -o more.wasm
expect 0 'Built' backstop policy build guest/examples/orders.toml -o orders.wasm
expect 0 'passed' backstop policy test policy.wasm cases.toml --junit results.xml
expect 0 '<testsuite' cat results.xml
expect 3 'out-of-stock' backstop policy test policy.wasm cases.toml --every-rule
expect 0 'permanent' backstop policy explain policy.wasm --error-type LedgerClosed
expect 0 '10m' backstop policy explain policy.wasm --error-type OutOfStock
expect 0 'throttled' backstop policy explain policy.wasm --message busy --code SlowDown --status 503 --body '{}' --attempts 2
expect 0 'ledger' env BACKSTOP_POLICY_CACHE=compiled backstop policy inspect policy.wasm
for language in rust javascript python; do
  expect 0 'Created' backstop policy new "$language-policy" --language "$language"
done

for BACKSTOP_POLICY in s3://acme-policies/orders.wasm live/orders.wasm; do
  export BACKSTOP_POLICY
  expect 0 'release 1' backstop policy publish policy.wasm "$BACKSTOP_POLICY" --cases cases.toml --by tester
  expect 0 'release 2' backstop policy publish more-rules.toml --note "park closed ledgers"
  expect 0 'park closed ledgers' backstop policy history
  expect 0 'release 1' backstop policy rollback
  expect 0 'release 2' backstop policy rollback --to 2
done

export BACKSTOP_POLICY=signed/orders.wasm
expect 0 'BACKSTOP_POLICY_KEYS' backstop policy keygen policy.key
expect 0 'release 1' backstop policy publish rules.toml --sign-with policy.key
expect 0 'signed policy' backstop policy sign policy.wasm --key policy.key
live=$(backstop policy history | grep -o 'rules@[^ ,]*' | head -n 1)
expect 0 'release 2' backstop policy publish more.wasm --change-signer --replaces "$live"
