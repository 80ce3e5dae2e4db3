apiVersion: v2
name: mecha
description: One URL for a team's MCP servers, each in a sandbox
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
