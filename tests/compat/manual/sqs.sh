# shellcheck shell=sh
# The commands on an SQS queue, "orders", that has a mapping.

expect 0 'Sent 1' backstop send orders --body '{"id": "o-1"}'
expect 0 'Built' backstop policy build rules.toml -o policy.wasm
expect 0 '1 parked' backstop run orders --policy policy.wasm --until-empty -- sh -c 'echo "LedgerClosedError: no" >&2; exit 65'
expect 0 '1 dead letter' backstop dlq summary orders
expect 0 'Exported 1' backstop dlq export orders dead.jsonl
expect 0 'Replayed 1' backstop dlq redrive orders --rate unlimited --yes
id=$(grep -o '"message_id":"[^"]*"' dead.jsonl | cut -d '"' -f 4)
expect 0 'replay  to' backstop dlq audit --id "$id"

expect 0 'Disabled' backstop pause orders
expect 3 'Paused by a person' backstop status orders
expect 0 'Enabled' backstop resume orders --function "$FUNCTION"
expect 0 '1 visible' backstop status orders
expect 3 '"findings"' backstop doctor orders --json
expect 3 '0 problems' backstop doctor orders --policy rules.toml --error-type LedgerClosed
