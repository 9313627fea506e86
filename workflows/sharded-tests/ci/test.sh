#!/bin/sh
# Runs one shard. In serial mode, only one process uses the device.
workers=2
[ "$SERIAL" != true ] || workers=0
echo "Shard $SHARD_NUMBER of $NUM_TEST_SHARDS, on device $ZE_AFFINITY_MASK"
exec pytest -n "$workers" --junitxml test-reports/junit.xml
