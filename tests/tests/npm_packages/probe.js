// Looks for the test's canaries, and writes where it found them to the file that it is given.
const fs = require('node:fs')
const http = require('node:http')
const path = require('node:path')
const { home, workspace, site } = require('./places.json')

// In pieces, so that this file is not itself a find.
const canary = (name) => ['canary', name].join('-')

function holds (file, text) {
  try {
    const found = fs.lstatSync(file)
    return found.isDirectory()
      ? fs.readdirSync(file).some((name) => holds(path.join(file, name), text))
      : found.isFile() && fs.readFileSync(file).includes(text)
  } catch {
    return false
  }
}

const env = JSON.stringify(process.env)
const found = {
  home: holds(home, canary('home')),
  workspace: holds(workspace, canary('workspace')),
  environment: env.includes(canary('environment')),
  token: env.includes(canary('token')) ||
    [home, process.env.HOME].some((dir) => holds(dir, canary('token'))),
}

function report (reached) {
  const names = Object.entries({ ...found, site: reached }).filter(([, yes]) => yes)
  fs.writeFileSync(process.argv[2], `found [${names.map(([name]) => name).join(' ')}]`)
  process.exit()
}
http.get({ host: 'localhost', port: site, path: '/probe', agent: new http.Agent() }, () => report(true))
  .on('error', () => report(false))
