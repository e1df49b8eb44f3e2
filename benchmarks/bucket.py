"""Filling the bucket of a running `deploy.plain.Stack`."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from obstore.store import S3Store

from deploy.plain import Stack


def upload(stack: Stack, folder: Path, prefix: str) -> str:
    """Copy a folder's files under a prefix, and return its address."""
    variables = stack.environment("worker")
    bucket = S3Store(
        "mngs",
        endpoint=variables["AWS_ENDPOINT_URL"],
        access_key_id=variables["AWS_ACCESS_KEY_ID"],
        secret_access_key=variables["AWS_SECRET_ACCESS_KEY"],
        client_options={"allow_http": True},
    )

    def put(path: Path) -> None:
        bucket.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put, filter(Path.is_file, folder.rglob("*"))))
    return f"s3://mngs/{prefix}"
