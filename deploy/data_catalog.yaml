# What the deployments index. docs/reference/catalog.md describes every key.
datasets:
  photos:
    sources: s3://mngs/photos
    index: s3://mngs/indexes/photos
    schedule: {interval: 15m}
    gate: {max_failed_share: 0.05}
    keep_versions: 10
    # To hear of failed runs, put an address in .env as MNGS_WEBHOOK, and add:
    # webhook: $MNGS_WEBHOOK
