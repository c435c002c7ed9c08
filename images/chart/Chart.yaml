apiVersion: v2
name: lazaret
description: Quarantines, scans and checks untrusted PDFs, with sandboxed parsers
home: https://github.com/lazaret-sandbox/lazaret
version: 0.1.0
kubeVersion: ">=1.30.0-0"
