#!/bin/sh
# Creates or upgrades Temporal's two databases. The SQL_ variables say where.
set -eu
for pair in temporal:temporal temporal_visibility:visibility; do
  tool="temporal-sql-tool --plugin postgres12 --db ${pair%:*}"
  upgrade="$tool update-schema --schema-name postgresql/v12/${pair#*:}"
  # An upgrade fails on a database that has not been set up.
  $upgrade 2>/dev/null || { $tool create && $tool setup-schema -v 0.0 && $upgrade; }
done
