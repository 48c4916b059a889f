#!/bin/sh
bin=$(dirname "$(readlink -f "$0")")
exec "$bin/../runtime/bin/python3" -I -B -c '@CODE@' "$@"
