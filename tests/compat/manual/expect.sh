# shellcheck shell=sh
# expect STATUS TEXT COMMAND...: stops the script unless the command exits with STATUS, a pattern, and prints TEXT.
expect() {
  wanted=$1 text=$2
  shift 2
  "$@" >said 2>&1 && status=0 || status=$?
  echo "$status" | grep -qx "$wanted" && grep -qF -- "$text" said && return
  echo "$*: expected status $wanted and \"$text\", got status $status:" >&2
  cat said >&2
  exit 1
}
