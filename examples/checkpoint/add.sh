#!/bin/sh
# Adds the numbers up to 1000, and asks for a checkpoint after each 250.
n=0 sum=0
if [ -f state.txt ]; then read -r n sum < state.txt; fi
while [ "$n" -lt 1000 ]; do
    n=$((n + 1))
    sum=$((sum + n))
    if [ $((n % 250)) -eq 0 ]; then
        echo "$n $sum" > state.txt
        exit 85
    fi
done
echo "$sum" > sum.txt
