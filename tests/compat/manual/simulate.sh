# shellcheck shell=sh
# The simulations.

expect 0 'Built' backstop policy build rules.toml -o policy.wasm
expect 0 '1000 messages' backstop simulate --policy policy.wasm
expect 0 '5000 messages' backstop simulate --policy rules.toml --messages 5000 --spread 6h --outage-at 1h --outage 3h
expect 0 '10 instances' backstop simulate --error 403 --instances 10
expect "[03]" 'FIFO' env BACKSTOP_ORDER=stall backstop simulate --fifo --outage 0s --poison 1% --flaky 5%
expect "[03]" '20 messages' backstop simulate --messages 20 --body '{"tier": "gold"}' --attribute tenant=acme --handler-time 5ms \
  --error '{"type": "ClientError", "code": "SlowDown"}' --poison-first 1 --poison-error 'ValidationError: bad' \
  --queue events --fifo --groups 2 --max-receives 7 --visibility 3m --retention 2d --instance-life 1h --batch-size 5 \
  --timeout 20s --seed 2
expect "[03]" '20 messages' backstop simulate --messages 20 --no-dlq
