// Loaded into npm for a download, so that git is the only program that it can start.
//
// --ignore-scripts is not enough. In the clone of a git dependency npm starts a second npm, which
// obeys that clone's .npmrc, and npm 10 then runs the clone's `prepare` as well.
'use strict'
const childProcess = require('node:child_process')
const fs = require('node:fs')
const path = require('node:path')

const { spawn } = childProcess
const LEFT_OUT = ['.git', '.npmrc', 'node_modules']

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
  return spawn('/bin/sh', ['-c', ':'], { stdio: options?.stdio })
}

// npm is started offline, so that it fetches nothing if this file was not loaded.
process.argv = process.argv.map((word) => word === '--offline' ? '--no-offline' : word)
