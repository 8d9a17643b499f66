# Background commands: ACTION [SESSION] [ARGUMENT...]. Each has a folder, outside the workspace.
# A command can end between any two steps of an action, and that must not fail the action.
sessions=/tmp/.sessions
action=$1

fail() { echo "$1" >&2; exit 1; }
running() { [[ ! -s $1/exit ]] && kill -0 -- "-$(<"$1/group")" 2>/dev/null; }
state() { if running "$1"; then echo running; elif [[ -s $1/exit ]]; then head -n 1 "$1/exit"; else echo 137; fi; }
signal() { kill "-$1" -- "-$(<"$here/group")" 2>/dev/null || :; }
ended() { echo "$1" >>"$here/exit"; }  # the first line counts
close_input() { { read -r keeper <"$here/keeper" && rm "$here/keeper" && kill -KILL "$keeper"; } 2>/dev/null || :; }
stop() {
    if running "$here"; then
        signal KILL
        ended 137
    fi
    close_input
}

case $action in
start)
    cd -- "$2" && mkdir -p $sessions || exit
    seconds=$3
    shift 3
    number=1
    while [[ -e $sessions/p$number ]]; do ((number++)); done
    here=$sessions/p$number
    mkdir "$here" && mkfifo "$here/input" && touch "$here/log" && echo "${*: -1}" >"$here/command" || exit
    printf p$number
    exec >/dev/null 2>&1 3<>"$here/input" <"$here/input"
    set -m
    sleep infinity </dev/null &  # holds the input open between writes
    echo $! >"$here/keeper"
    {
        set +m
        trap : INT
        [[ $seconds =~ ^[0.]+$ ]] || { sleep "$seconds" && [[ ! -s $here/exit ]] && ended 124 && kill -KILL 0; } </dev/null &
        (: >"$here/begun"; exec "$@") 2>&1 | (trap '' INT; exec cat >>"$here/log")
        ended "${PIPESTATUS[0]}"
        close_input
    } 3>&- &
    echo $! >"$here/group"
    until [[ -e $here/begun ]] || ! running "$here"; do sleep 0.002; done  # an earlier C-c would be lost
    exit
    ;;
list)
    for here in $(ls -dv $sessions/p* 2>/dev/null); do
        [[ -e $here/command ]] || continue
        now=$(state "$here")
        [[ $now == running ]] || now="exit code $now"
        echo "${here##*/} ($now): $(head -n 1 "$here/command")"
    done
    exit
    ;;
esac

here=$sessions/$2
[[ -e $here/command ]] || fail "There is no session $2"
case $action in
poll)
    export -f running
    [[ $3 =~ ^[0.]+$ ]] || timeout "$3" bash -c 'while running "$0"; do sleep 0.05; done' "$here"
    state "$here"
    seen=$(cat "$here/seen" 2>/dev/null)
    size=$(stat -c %s "$here/log")
    head -c "$size" "$here/log" | tail -c +$((seen + 1))
    echo "$size" >"$here/seen"
    ;;
log) cat "$here/log" ;;
send)
    trap '' PIPE
    exec 3<>"$here/input" 4>"$here/input" 3>&-  # opening only to write would wait for a reader
    running "$here" && [[ -e $here/keeper ]] && printf %s "$3" >&4 2>/dev/null ||
        fail "Session $2 takes no more input"
    ;;
close) close_input ;;
interrupt) ! running "$here" || signal INT ;;
kill) stop; printf "Stopped session %s" "$2" ;;
clear | remove)
    [[ $action == clear ]] && running "$here" && fail "Session $2 is still running; use kill or remove"
    stop
    rm "$here"/*  # the empty folder keeps the name from being given out again
    printf "Removed session %s" "$2"
    ;;
esac
