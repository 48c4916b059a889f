#!/bin/sh
# Each job picks a line of the data file by its own number.
line=$(($1 % $(wc -l < greetings.txt) + 1))
echo "$(sed -n "${line}p" greetings.txt) from job $1"
