#!/bin/sh
# One task of a warpclock sweep or run. The program and the job's file come as arguments,
# so no path is ever read as part of a script.
exec "$1" sweep-task "$2" "$SLURM_ARRAY_TASK_ID"
