// Loaded into npm for a download. npm itself enforces --before and checks hashes; this adds what it
// has no flag for. If npm's modules are renamed, --before and the hashes still hold.
'use strict'
const fs = require('node:fs')
const Module = require('node:module')

const rules = JSON.parse(process.env.MECHA_VERSIONS)
const isLocked = 'MECHA_LOCKED' in process.env
const earliest = (...times) => {
  const time = Math.min(...times.filter(Number.isFinite))
  return Number.isFinite(time) ? new Date(time) : null
}
const users = earliest(Date.parse(rules.before), Number(rules.days) > 0 ? Date.now() - rules.days * 864e5 : null)
const before = earliest(users?.getTime(), isLocked ? null : Date.parse(rules.cutoff))
process.argv = process.argv.flatMap((word) =>
  word !== '--before' ? [word] : before ? [`--before=${before.toISOString()}`] : [])

// An exact version is exempt, and so is a dependency that no older release satisfies: only an
// exempt package can ask for one.
const withExemptions = (pick) => (packument, wanted, options) => {
  try {
    const picked = pick(packument, wanted, options)
    if (!packument.time?.[picked.version]) {
      fs.writeSync(1, 'mecha: undated\n')
    }
    return picked
  } catch (error) {
    if (!rules.hasExact || rules.unpinned.includes(packument.name)) {
      throw error
    }
    return pick(packument, wanted, { ...options, before: users })
  }
}

// npm prefers the registry's hash to the lockfile's if that is of a stronger kind.
const withoutHashes = (pick) => (...args) => {
  const picked = pick(...args)
  return picked && { ...picked, dist: { tarball: picked.dist?.tarball } }
}

// npm would leave out an optional package that has other bytes, and go on.
const orExit = (extract) => (...args) => extract(...args).catch((error) => {
  fs.writeSync(2, `${error.code}: ${args[1].split('node_modules/').pop()}: ${error.message}\n`)
  process.exit(1)
})

const load = Module._load
Module._load = function (name, ...rest) {
  const loaded = load.call(this, name, ...rest)
  if (name === 'npm-pick-manifest') {
    const pick = before ? withExemptions(loaded) : loaded
    return isLocked ? withoutHashes(pick) : pick
  }
  return name === 'pacote' && isLocked && loaded.extract
    ? { ...loaded, extract: orExit(loaded.extract) }
    : loaded
}
