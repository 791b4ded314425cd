# shellcheck shell=sh
# The commands on embedded queues.

expect 0 '35 handled' backstop run orders.db --input examples/orders.jsonl --skip-waits -- examples/handle-order.sh
expect 0 '5 dead letters' backstop dlq summary orders.db
expect 0 'Would replay 1 dead letter' backstop dlq redrive orders.db --error discount --dry-run --messages
expect 0 'quantity' backstop dlq list orders.db --class permanent --rule 'stock/*' --reason permanent --source orders \
  --since 2h --until 2099-01-02T05:00 --field 'id=o-*'
expect 0 'Would replay 0' backstop dlq redrive orders.db --group g --attribute tenant=acme --id none --dry-run
expect 0 'Would replay 0' backstop dlq redrive orders.db --policy rules.toml --dry-run
expect 3 'would change' backstop policy diff stock park-all.toml --dead-letters orders.db

expect 0 'Exported 5' backstop dlq export orders.db dead.jsonl
expect 3 'would change' backstop policy diff stock park-all.toml --export dead.jsonl
expect 0 'Imported 5' backstop dlq import trial.db dead.jsonl
expect 0 'Replayed 5' backstop dlq redrive trial.db --to trial.db --yes
expect 0 '5 parked' backstop run trial.db --skip-waits --verbose --concurrency 2 --timeout 1m -- examples/handle-order.sh
cp said decisions.log
expect 3 'would change' backstop policy diff stock park-all.toml --log decisions.log

cause=$(backstop dlq summary orders.db --json | grep -o '"id": *"[0-9a-f]\{8\}"' | head -n 1 | cut -d '"' -f 4)
expect 0 'Replayed 1' backstop dlq redrive orders.db --cause "$cause" --limit 1 --keep --yes --journals kept
run=$(basename kept/*.jsonl .jsonl)
expect 0 "$run" backstop dlq audit --journals kept
expect 0 'replay  to' backstop dlq audit "$run" --messages --journals kept
expect 0 '1' backstop dlq clear orders.db "$run" --yes --journals kept
expect 0 'Replayed 2' backstop dlq redrive orders.db --cause "$cause" --rate 500 --max-redrives 5 --max-returns 100 \
  --idempotency-window 30d --past-window --key-patience 1s --spend-receives --yes
expect 0 'Deleted 2' backstop dlq delete orders.db --until 0s --export deleted.jsonl --yes

expect 0 'Sent 40' backstop send orders.db examples/orders.jsonl
expect 0 'Sent 1' backstop send orders.db --body '{"id": "o-1"}' --attribute tenant=acme
echo '{"customer": {"id": "c-1"}}' >events.jsonl
expect 0 'Sent 1' backstop send events.db events.jsonl --fifo --group-by customer.id --max-receives 5 --visibility 1m
expect 0 '1 parked' env BACKSTOP_ORDER=park-key backstop run events.db -- sh -c 'exit 65'
expect 0 'c-1' backstop release events.db c-1

for language in python node; do
  expect 0 ' handled' env -C "examples/$language" \
    backstop run "$PWD/$language.db" --input ../orders.jsonl --skip-waits --lambda app.handler
done
