#!/bin/sh
# What runs on arm64, as an ordinary user. The system call numbers and the filter differ there.
set -eu
export PATH=/usr/local/bin:/bin

# denied ERROR SCRIPT: the script fails with that error, and works unconfined.
denied() {
    echo "==> $2"
    if said=$(mecha-run --backend native -- sh -c "$2" 2>&1); then exit 1; fi
    echo "$said" | grep "$1"
    mecha-run --backend none -- sh -c "$2"
}

uname -srm
mkdir .ssh work
echo key >.ssh/id_ed25519
cd work
mecha-run doctor

echo '==> ordinary calls, through the supervisor'
mecha-run --backend native -- sh -ec 'mkdir a; echo text >a/b; ln -s b a/c; ln a/b a/d; mv a e
    chmod 600 e/c; touch -d 2001-01-01 e/d; mkfifo e/f; rm e/d e/f'
[ "$(cat e/c) $(stat -c '%a %h %y' e/b | cut -c1-10)" = 'text 600 1 2001' ]

denied 'No such file' "cat $HOME/.ssh/id_ed25519"
denied 'Read-only' 'echo {} >.mcp.json'
denied 'Read-only' 'mkdir -p d && mv d .claude'
denied 'not permitted' 'chmod u+s e/b'
denied 'not permitted' 'unshare -U true'
echo 'every check passed'
