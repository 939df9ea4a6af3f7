#!/bin/sh
# run.sh BUILD PYTHON SECONDS [TARGET...]: fuzzes each target in turn, or those named, and fails on a find.
# BUILD/work keeps the corpus, the logs and the finds. To replay one there: ../tests/fuzz/fuzz_NAME FILE
set -eu
here=$(cd "$(dirname "$0")" && pwd) build=$(cd "$1" && pwd) python=$(realpath -s "$2") seconds=$3
shift 3
[ $# -gt 0 ] || set -- $(basename -s .c "$here"/*.c)

mkdir -p "$build/work"
cd "$build/work"
if [ ! -f seeded ] || [ "$here/seeds.py" -nt seeded ]; then
    rm -rf models tokenizers seeds ./*.db
    UNFLIP_BUILD=$build PYTHONPATH=$here/../reference "$python" "$here/seeds.py"
    touch seeded
fi

status=0
for name; do
    mkdir -p "corpus/$name"
    [ ! -d "$here/finds/$name" ] || cp "$here/finds/$name"/* "seeds/$name"
    # `times` ends the log with the processor time that the fuzzer had.
    sh -c '"$@"; status=$?; times; exit $status' - "$build/tests/fuzz/fuzz_$name" "corpus/$name" "seeds/$name" \
        -max_total_time="$seconds" -timeout=60 -rss_limit_mb=4096 -print_final_stats=1 \
        -artifact_prefix="find-$name-" >"$name.log" 2>&1 && verdict="no find" ||
        { verdict="FIND: see $PWD/$name.log" status=1; }
    runs=$(sed -n 's/^stat::number_of_executed_units: *//p' "$name.log")
    cpu=$(tail -n 1 "$name.log" | awk -F '[ms ]+' '{printf "%.0f", 60 * ($1 + $3) + $2 + $4}')
    echo "$name: $runs executions, $cpu CPU seconds, $verdict"
done
exit $status
