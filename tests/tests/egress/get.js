// Prints a page: get.js fetch|request URL. It leaves the proxy to Node.js.
const [api, url] = process.argv.slice(2);

async function withFetch() {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`status ${response.status}`);
  process.stdout.write(await response.text());
}

function withRequest() {
  require(url.split(":")[0]).get(url, (response) => {
    if (response.statusCode !== 200) throw new Error(`status ${response.statusCode}`);
    response.pipe(process.stdout);
  });
}

api === "fetch" ? withFetch() : withRequest();
