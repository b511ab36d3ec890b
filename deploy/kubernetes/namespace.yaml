apiVersion: v1
kind: Namespace
metadata:
  name: agent-reach
