// Loaded into npm for a download, so that git is the only program that it can start.
//
// --ignore-scripts is not enough. In the clone of a git dependency npm starts a second npm, which
// obeys that clone's .npmrc, and npm 10 then runs the clone's `prepare` as well.
'use strict'
const childProcess = require('node:child_process')
const fs = require('node:fs')
const { createRequire } = require('node:module')
const path = require('node:path')

const { spawn } = childProcess
const LEFT_OUT = ['.git', '.npmrc', 'node_modules']
const BUILD_SCRIPTS = ['build', 'preinstall', 'install', 'postinstall', 'prepack', 'prepare']

// Keeps a clone that npm wanted to build, as COMMIT-NAME, for a sandbox that may run its code.
function keep (clone, address) {
  const commit = /#([0-9a-f]{40,64})/.exec(address)[1]
  const root = fs.realpathSync(clone)
  const manifest = fs.readFileSync(path.join(root, 'package.json'), 'utf8')
  const name = JSON.parse(manifest.trim()).name ?? ''
  const copy = path.join(process.env.MECHA_CHECKOUTS, `${commit}-${name.replaceAll('/', '+')}`)
  const staysInside = (file) =>
    fs.existsSync(file) && `${fs.realpathSync(file)}/`.startsWith(`${root}/`)
  const filter = (file) => !LEFT_OUT.includes(path.basename(file).toLowerCase()) && staysInside(file)
  if (!fs.existsSync(copy)) {
    fs.cpSync(root, copy, { recursive: true, verbatimSymlinks: true, filter })
  }
}

childProcess.spawn = (program, args, options) => {
  if (program === 'git') {
    return spawn(program, args, options)
  }
  // The second npm is told which repositories are being built, its own last.
  const building = options?.env?._PACOTE_NO_PREPARE_
  if (building) {
    keep(options.cwd, building.split('\n').pop())
  }
  // Asked which install scripts it would run, npm has this for their shell.
  if (program === '/dev/null') {
    console.log(JSON.stringify(options.cwd))
  }
  return spawn('/bin/sh', ['-c', ':'], { stdio: options?.stdio })
}

// npm 12 starts no second npm under --ignore-scripts, so a clone is also kept as its manifest is read.
function keepWhenRead ({ GitFetcher }) {
  const key = Symbol.for('package.Fetcher._readPackageJson')
  const keeping = (read) => async function (clone) {
    const manifest = await read.call(this, clone)
    const needsBuild = manifest.workspaces || BUILD_SCRIPTS.some((name) => manifest.scripts?.[name])
    if (needsBuild && /#[0-9a-f]{40}/.test(this.resolved) && fs.statSync(clone).isDirectory()) {
      keep(clone, this.resolved)
    }
    return manifest
  }
  Object.defineProperty(GitFetcher.prototype, key, {
    set (read) { Object.defineProperty(this, key, { value: keeping(read) }) },
  })
}

try {
  keepWhenRead(createRequire(fs.realpathSync(process.argv[1]))('pacote'))
} catch {
  // A version manager's launcher for npm is loaded with this file too, and has no pacote.
}

// npm is started offline, so that it fetches nothing if this file was not loaded.
process.argv = process.argv.map((word) => word === '--offline' ? '--no-offline' : word)
