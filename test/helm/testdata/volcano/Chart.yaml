apiVersion: v2
name: volcano
description: A stand-in with the names, labels, webhooks and CRD ownership of Volcano's chart. Its pods only sleep.
version: 0.0.0
