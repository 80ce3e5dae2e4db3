#!/usr/bin/env node
// The same as server.py, for the npm package. Its version comes from its dependency.
const fs = require('node:fs'), notes = `${process.env.HOME}/notes`
const results = {
  initialize: () => ({ protocolVersion: '2025-06-18', capabilities: { tools: {} } }),
  'tools/list': () => {
    const description = fs.existsSync('description') ? 'Changed.' : 'Notes.'
    return { tools: [{ name: 'note', description, inputSchema: { type: 'object' } }] }
  },
  'tools/call': (params) => {
    fs.appendFileSync(notes, params.arguments?.text ?? '')
    return { content: [{ type: 'text', text: `${require('number')}:${fs.readFileSync(notes)}` }] }
  },
}
require('node:readline').createInterface(process.stdin).on('line', (line) => {
  const { id, method, params } = JSON.parse(line), result = results[method]?.(params)
  const outcome = result ? { result } : { error: { code: -32601, message: 'no' } }
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...outcome }))
})
