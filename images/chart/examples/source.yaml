# Source scans of one organisation on a forge in the namespace "forge". The image comes
# from make images SOURCE=on. To switch off, change only "enabled": history stays readable.
source:
  enabled: true
  forge: http://forgejo.forge:3000
  organisation: acme

networkPolicy:
  forge:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: forge}}
      podSelector: {matchLabels: {app.kubernetes.io/name: forgejo}}
