# Process 1 of a local sandbox. Nothing inside can kill it, and everything inside dies with it.
# It ends when the host's end of standard input closes, which also happens when the host is killed.
exec {GATE}>&-  # bubblewrap leaves its --userns-block-fd open
unset INIT GATE
umask 022  # whatever the host's is
echo ready
exec >/dev/null 2>&1
set -m  # each job gets a process group of its own

while read -r verb subject; do
    case $verb in
    run)
        {
            set +m
            exec </dev/null
            {
                echo "$BASHPID" >&3
                IFS= read -r -d '' script || exit
                (eval "$script") >&4 2>&5 3>&- 4>&- 5>&-
                echo "$?" >&3
            } 3>"$subject.status" <"$subject.in" 4>"$subject.out" 5>"$subject.err"
        } &
        disown
        ;;
    kill) kill -KILL -- "$subject" ;;
    segments)
        # System V memory outlives its process, and shows only in here. It may take up $subject bytes.
        held=0
        while read -r -a row; do
            [[ ${row[6]} == 0 ]] && ((held += row[14] + row[15]))  # attached ones count as resident
        done </proc/sysvipc/shm
        ((held > 0 && held > subject)) && ipcrm --all=shm
        ;;
    esac
done
