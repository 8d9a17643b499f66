# Runs one job where the host sees only a finished command's output: FOLDER SECONDS KB_OUT KB_ERR MARK.
# Standard input is the job's script, a NUL, and the job's own input.
# Prints the exit code or "late", then stdout, then stderr, all between copies of MARK in capitals.
# MARK itself ends a stream that was not cut.
here=$1 seconds=$2 mark=$5
IFS= read -r -d '' script || exit
mkdir -p "$here" && mkfifo "$here"/{out,err,timer} || exit
printf %s "${mark^^}"
exec 5>&1 6<&0 >/dev/null 2>&1 </dev/null

# Output goes through pipes of our own, which background processes may keep without holding up the reply.
collect() {
    exec 5>&- 6<&- <"$here/$1"
    (ulimit -c 0 -f "$2"; exec cat >"$here/$1.kept")
    : >"$here/$1.done"
    exec head -c 64M  # past this the pipe closes, which stops a flood
}
collect out "$3" &
collect err "$4" &
exec 3>"$here/out" 4>"$here/err"

set -m
(eval "$script") <&6 >&3 2>&4 3>&- 4>&- 5>&- 6<&- &
job=$!
echo $job >"$here/group"
[[ -e $here/cancelled ]] && kill -KILL -- -$job  # the host gave up before the job had started
{ read -r -t "$seconds" <>"$here/timer" || { : >"$here/late"; kill -KILL -- -$job; }; } 3>&- 4>&- 5>&- 6<&- &
timer=$!
set +m
wait $job
code=$?
kill -KILL $timer
[[ -e $here/late ]] && code=late

trap '' PIPE
printf %s "$mark" >&3
printf %s "$mark" >&4
exec 3>&- 4>&-
for stream in out err; do
    for ((tries = 0; tries < 1000; tries++)); do
        [[ -e $here/$stream.done ]] || grep -qaF "$mark" "$here/$stream.kept" && break
        sleep 0.01
    done
done
{
    printf %s "$code${mark^^}"
    for stream in out err; do
        cat "$here/$stream.kept"
        printf %s "${mark^^}"
    done
} >&5
rm -rf "$here"
