// Ends a server that has loaded its modules. Node writes its compile cache at exit, and not if killed.
'use strict'
const { eventLoopUtilization } = require('node:perf_hooks').performance

if (!require('node:module').getCompileCacheDir?.()) {
  // This Node has no cache.
  process.exit()
}

let last = eventLoopUtilization()
setInterval(() => {
  if (eventLoopUtilization(last).utilization < 0.05) {
    process.exit()
  }
  last = eventLoopUtilization()
}, 250).unref()
