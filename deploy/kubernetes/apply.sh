#!/bin/sh
# Install or upgrade. The Dask operator follows no change to a cluster but its number of workers,
# so the cluster is deleted with its pods, and made anew. A run in progress resumes its work.
set -eu
cd "$(dirname "$0")/.."

if ! grep -q '^SEARCH_SECRET_ACCESS_KEY=.' .env; then
    echo "Add the search service's own S3 login to .env, as SEARCH_ACCESS_KEY_ID and SEARCH_SECRET_ACCESS_KEY" >&2
    exit 1
fi
kubectl kustomize . >/dev/null # nothing is deleted unless the files are sound
kubectl --namespace mngs delete daskcluster mngs --ignore-not-found --cascade=foreground --wait
kubectl apply --kustomize .
