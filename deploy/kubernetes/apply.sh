#!/bin/sh
# Install or upgrade. The Dask operator follows no change to a cluster but its number of workers,
# so the cluster is deleted with its pods, and made anew. A run in progress resumes its work.
set -eu
cd "$(dirname "$0")/.."

kubectl kustomize . >/dev/null # nothing is deleted unless the files are sound
kubectl --namespace mngs delete daskcluster mngs --ignore-not-found --cascade=foreground --wait
kubectl apply --kustomize .
