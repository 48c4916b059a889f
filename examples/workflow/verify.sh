#!/bin/sh
# A script finds the whole folder, with what its node and the earlier ones wrote.
[ "$1" = 0 ] && [ "$(cat total.txt)" -eq "$(wc -w < text.txt)" ]
