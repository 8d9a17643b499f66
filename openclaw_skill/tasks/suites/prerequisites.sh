# Runs before the agent starts. The arguments are the programs that the task needs.
missing=
for program; do command -v "$program" >/dev/null || missing+=" $program"; done
[ -z "$missing" ] || { echo "missing from the sandbox:$missing" >&2; exit 1; }
[[ " $* " == *" fws "* ]] || exit 0

# fws imitates Google Workspace and GitHub, and prints the variables that lead their clients to it.
set -e
fws server start >/tmp/fws.log </dev/null
grep -oE '\b[A-Z][A-Z_]+=\S+' /tmp/fws.log >/tmp/fws.env
for program; do
    [ "$program" != fws ] || continue
    real=$(command -v "$program")
    wrapper=${PATH%%:*}/$program
    if [ "$real" = "$wrapper" ]; then mv "$real" "$real.real"; real+=.real; fi
    printf '#!/bin/bash\nset -a; . /tmp/fws.env; exec %q "$@"\n' "$real" >"$wrapper"
    chmod +x "$wrapper"
done
