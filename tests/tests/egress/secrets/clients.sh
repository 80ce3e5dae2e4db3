# shellcheck shell=sh
# Each client prints the page at the URL, which it asks for with TOKEN.
url=$1 venv=$2 programs=$3 node22=$4
# shellcheck disable=SC2016 # JavaScript expands it.
fetch='fetch(process.argv[1], {headers: {authorization: `Bearer ${process.env.TOKEN}`}})
    .then((reply) => reply.text()).then(console.log)'
python='import os, sys
headers = {"Authorization": "Bearer " + os.environ["TOKEN"]}
print(__import__(sys.argv[1]).get(sys.argv[2], headers=headers).text)'

curl -sS --http2 --user "me:$TOKEN" "$url" && echo
for library in requests httpx; do
    PYTHONPATH=$(echo "$venv"/lib/*/site-packages) python3 -c "$python" $library "$url"
done
"$node22" -e "$fetch" "$url"
"$programs/bin/node" -e "$fetch" "$url"
"$programs/bin/get" "$url?key=$TOKEN"
"$programs/bin/java" -Xshare:auto -XX:TieredStopAtLevel=1 -cp "$programs" Get "$url?key=$TOKEN"
