#!/bin/sh
# A handler for `backstop run`. It reads one order on standard input, and fails as real ones do:
# with text or a JSON error on standard error, and an exit status other than 0.
order=$(cat)

fail() {
    printf '%s\n' "$1" >&2
    exit 1
}

case $order in
*\}) ;;
*) fail 'SyntaxError: Unexpected end of JSON input' ;;
esac

case $order in
*'"quantity":-'* | *'"quantity":0'*)
    fail '{"type":"ValidationError","message":"quantity must be at least 1"}'
    ;;
*'"warehouse":"north"'*) # Down for three attempts.
    [ "$BACKSTOP_ATTEMPT" -gt 3 ] || fail 'curl: (7) Failed to connect to north.example.com port 443: Connection refused'
    ;;
*'"payment":"invoice"'*) # Over its rate limit once.
    [ "$BACKSTOP_ATTEMPT" -gt 1 ] || fail '{"type":"HTTPError","message":"Too Many Requests","status":429,"retryAfter":30}'
    ;;
*'"coupon"'*) # A bug that no rule knows.
    fail "KeyError: 'discount'"
    ;;
esac
