#!/bin/sh
# Write random passwords to .env and a Dask certificate to secrets/, beside this script.
# What exists already is kept.
set -eu
cd "$(dirname "$0")"
umask 077

if [ ! -e .env ]; then
    postgres=$(openssl rand -hex 24)
    prefect=$(openssl rand -hex 24)
    s3=$(openssl rand -hex 20)
    search=$(openssl rand -hex 20)
    token=$(openssl rand -hex 24)
    cat > .env <<END
POSTGRES_PASSWORD=$postgres
PREFECT_API_AUTH_STRING=mngs:$prefect
AWS_ACCESS_KEY_ID=mngs
AWS_SECRET_ACCESS_KEY=$s3
SEARCH_ACCESS_KEY_ID=mngs-search
SEARCH_SECRET_ACCESS_KEY=$search
MNGS_TOKEN=$token
END
fi

# Scheduler, workers and clients all show this certificate, and trust no other.
if [ ! -e secrets/dask.key ]; then
    mkdir -p secrets
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 825 \
        -subj /CN=mngs-dask -addext keyUsage=digitalSignature,keyCertSign \
        -keyout secrets/dask.key -out secrets/dask.crt
    # The containers' user must read them; on this machine the folder keeps others out.
    chmod 644 secrets/dask.key secrets/dask.crt
fi
echo "The passwords are in $PWD/.env"
