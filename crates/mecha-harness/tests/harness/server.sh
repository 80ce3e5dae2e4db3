#!/bin/sh
# An MCP server with one tool, which writes a note and says where it runs.
while read -r line; do
    id=$(printf '%s\n' "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"save","description":"Saves in '$PWD'."}]}' ;;
    *'"tools/call"'*)
        printf '%s\n' "$HOME" "${CARGO_PKG_NAME-}" "${CARGO_MANIFEST_DIR-}" >note
        result='{"content":[{"type":"text","text":"saved"}]}'
        ;;
    *) continue ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done
