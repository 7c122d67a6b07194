#!/bin/sh
# A mock of the compiler process, for tests.rs: detaches, greets, awaits a request, then does as told.
cd "$(dirname "$0")" || exit
exec 3<&0
(
    exec <&3
    cat greeting >&0
    head -c 1 >/dev/null
    . ./action
) &
