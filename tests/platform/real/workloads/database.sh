#!/bin/sh
# Usage: database.sh DIRECTORY TRANSACTIONS [QUERY]
# Starts PostgreSQL on a unix socket in DIRECTORY, which is initialised if it is new. Four clients
# run TRANSACTIONS each. Then QUERY is compiled by the JIT and its result printed. Not for root.
set -eu

for directory in /usr/lib/postgresql/*/bin; do PATH=$directory:$PATH; done
export PGDATA="$1" PGHOST="$1" PGPORT=5432 PGDATABASE=postgres PGUSER=postgres LC_ALL=C

fresh=
if [ ! -e "$PGDATA/PG_VERSION" ]; then
	initdb --no-sync --auth=trust --username=postgres >/dev/null
	fresh=yes
fi

# With huge_pages=try, the server would take pool pages for its buffers on either side.
postgres -k "$PGHOST" -c listen_addresses= -c fsync=off -c huge_pages=off -c autovacuum=off \
	2>"$PGDATA/log" &
server=$!
trap 'kill -INT $server; wait $server' EXIT
trap 'exit 1' HUP INT TERM
until pg_isready --quiet; do
	kill -0 $server
	sleep 0.01
done

[ -z "$fresh" ] || pgbench --initialize --quiet 2>/dev/null
pgbench --client=4 --jobs=2 --transactions="$2" --random-seed=1 --no-vacuum >/dev/null 2>&1
[ $# -lt 3 ] || PGOPTIONS='-c jit_above_cost=0 -c jit_optimize_above_cost=0' psql -XAtc "$3"
