// Does the jobs that build.rs listed. It runs in the sandbox that has no credentials.
'use strict'
const { spawnSync } = require('node:child_process')
const fs = require('node:fs')
const os = require('node:os')
const path = require('node:path')

// What `npm install` runs for a project, which is how npm builds a git package.
const LIFECYCLE =
  ['preinstall', 'install', 'postinstall', 'prepublish', 'preprepare', 'prepare', 'postprepare']

const env = {
  // A browser would be saved in a home that is thrown away. A server gets one from --browser.
  PUPPETEER_SKIP_DOWNLOAD: '1',
  PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD: '1',
  ...process.env,
  npm_config_loglevel: 'error',
  npm_config_logs_max: '0',
  npm_config_update_notifier: 'false',
  npm_config_fetch_retries: '0',
  npm_config_dangerously_allow_all_scripts: 'true',
}
const prefix = path.dirname(path.dirname(process.execPath))
if (fs.existsSync(path.join(prefix, 'include/node/node.h'))) {
  // node-gyp would download these headers.
  env.npm_config_nodedir = prefix
}

// Both streams go to standard error, whose end is what the user is shown.
function run (cwd, program, ...args) {
  const { status, error } = spawnSync(program, args, { cwd, env, stdio: ['ignore', 2, 2] })
  if (error) {
    console.error(`${program} cannot be run: ${error.code}`)
  }
  return status === 0
}

const npm = (root, ...args) => run(root, 'npm', `--prefix=${root}`, ...args)
const rebuild = (root, places) => npm(root, 'rebuild', ...places.map((place) => `./${place}/`))
const tarballs = new Map()

const JOBS = {
  pack ({ checkout }) {
    const manifest = JSON.parse(fs.readFileSync(path.join(checkout, 'package.json'), 'utf8').trim())
    const events = LIFECYCLE.filter((event) => manifest.scripts?.[event])
    const out = fs.mkdtempSync(path.join(os.tmpdir(), 'pack-'))
    tarballs.set(checkout, out)
    // Here --ignore-scripts leaves out only the event's own pre and post scripts.
    return events.every((event) => npm(checkout, 'run', '--ignore-scripts', event)) &&
      npm(checkout, 'pack', '--ignore-scripts', '--script-shell=true', `--pack-destination=${out}`)
  },

  unpack ({ checkout, dir }) {
    const out = tarballs.get(checkout)
    return run(dir, 'tar', '-xzof', path.join(out, fs.readdirSync(out)[0]), '--strip-components=1')
  },

  link: ({ root }) => npm(root, 'rebuild', '--ignore-scripts'),

  rebuild ({ root, required, optional }) {
    if (required.length > 0 && !rebuild(root, required)) {
      return false
    }
    // As in `npm install`, an optional package that cannot be built is left out.
    for (const place of optional.filter((place) => !rebuild(root, [place]))) {
      fs.rmSync(path.join(root, place), { recursive: true, force: true })
    }
    return true
  },
}

process.exitCode = require('./jobs.json').every((job) => JOBS[job.job](job)) ? 0 : 1
