# All that an app can use: links, scans of its objects, and callbacks. This app keeps its
# uploads on a volume, and runs in the namespace "shop". For a bucket, or for more apps,
# see secrets.apps.
fetch:
  enabled: true

objects:
  enabled: true
  claim: uploads

callbacks:
  url: http://shop.shop:8000

networkPolicy:
  fromApi:
    - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}]
      ports: [{port: 8000}]
