"""The files that need an engine to run, checked by the real tools that need none."""

import json
import re
import shutil
import subprocess
import sys
import tomllib

import jsonschema
import kubernetes_validate
import pytest
import yaml

from deploy.plain import HERE
from mngs_app import cli
from mngs_core import __version__
from mngs_core.catalog import load_catalog
from tests.deploy.conftest import need

pytestmark = pytest.mark.full

OPERATOR = "dask-kubernetes==2026.3.0"


def output(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def deploy(tmp_path):
    """A copy of the folder, without secrets."""
    return shutil.copytree(
        HERE, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env", "secrets")
    )


def closed(schema):
    """A definition's schema that refuses unknown fields, as `kubectl apply` does."""
    if isinstance(schema, list):
        return [closed(one) for one in schema]
    if not isinstance(schema, dict):
        return schema
    strict = {"additionalProperties": False} if "properties" in schema else {}
    if schema.get("x-kubernetes-int-or-string"):
        return {"type": ["integer", "string"]}
    return strict | {key: closed(value) for key, value in schema.items()}


def test_compose_has_no_default_password_and_publishes_on_loopback(deploy):
    need("docker-compose", "openssl")
    command = ["env", "-i", shutil.which("docker-compose"), "config", "--format", "json"]
    refused = subprocess.run(command, cwd=deploy, capture_output=True, text=True)
    assert refused.returncode
    assert "run make-secrets.sh" in refused.stderr

    output(deploy / "make-secrets.sh")
    secrets = (deploy / ".env").read_text()
    output(deploy / "make-secrets.sh")
    assert (deploy / ".env").read_text() == secrets
    assert not ((deploy / ".env").stat().st_mode | (deploy / "secrets").stat().st_mode) & 0o077

    services = json.loads(output(*command, cwd=deploy))["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 4
    assert services["worker"]["image"] == f"mngs:{__version__}"
    assert load_catalog(deploy / "data_catalog.yaml").dataset("photos").schedule


def test_the_dockerfile_passes_hadolint_and_gets_what_the_wheel_needs():
    need("hadolint")
    output("hadolint", HERE / "Dockerfile")
    [fetch] = re.findall(r"^RUN mngs (.*)", (HERE / "Dockerfile").read_text(), re.MULTILINE)
    cli._parser("fetch").parse_args(fetch.replace('"${VIEWS}"', "auto").split())
    project = tomllib.loads((HERE.parent / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {project["project"]["readme"], *(name.partition("/")[0] for name in packages)}
    assert {f"!{name}" for name in needed} <= set(
        (HERE / "Dockerfile.dockerignore").read_text().split()
    )


def test_the_kubernetes_manifests_fit_their_schemas(deploy, tmp_path):
    need("kubectl", "openssl")
    output(deploy / "make-secrets.sh")
    resources = list(yaml.safe_load_all(output("kubectl", "kustomize", deploy)))
    [cluster] = [one for one in resources if one["kind"] == "DaskCluster"]
    for resource in resources:
        if resource is not cluster:
            kubernetes_validate.validate(resource, "1.33", strict=True)

    output(
        sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "o", OPERATOR
    )
    definition = yaml.safe_load(next(tmp_path.rglob("crds/daskcluster.yaml")).read_text())
    schema = closed(definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"])
    validator = jsonschema.Draft7Validator(schema["properties"]["spec"])
    validator.validate(cluster["spec"])
    assert not validator.is_valid(
        json.loads(json.dumps(cluster["spec"]).replace("envFrom", "from"))
    )

    # Why apply.sh deletes the cluster. Once the operator follows more, that step can go.
    controller = next(tmp_path.rglob("operator/controller/controller.py")).read_text()
    assert set(re.findall(r'field="(spec[^"]*)"', controller)) == {"spec.worker.replicas"}
    assert "kopf.on.update" not in controller
    script = (deploy / "kubernetes" / "apply.sh").read_text()
    assert (
        "--namespace {namespace} delete daskcluster {name} ".format(**cluster["metadata"]) in script
    )

    stores = {one["metadata"]["name"]: one["data"] for one in resources if "data" in one}
    pods = [cluster["spec"][part]["spec"] for part in ("scheduler", "worker")]
    pods += [one["spec"]["template"]["spec"] for one in resources if one["kind"] == "Deployment"]
    for pod in pods:
        [container] = pod["containers"]
        assert container["image"].endswith(f"/mngs:{__version__}")
        assert all(one["configMapRef"]["name"] in stores for one in container["envFrom"])
        for variable in container.get("env", ()):
            if secret := variable.get("valueFrom", {}).get("secretKeyRef"):
                assert secret.get("optional") or secret["key"] in stores[secret["name"]]
        if container["args"][0] == "mngs":
            cli._parser(container["args"][1]).parse_args(container["args"][1:])
    services = [one["spec"] for one in resources if one["kind"] == "Service"]
    assert {one["type"] for one in [*services, cluster["spec"]["scheduler"]["service"]]} == {
        "ClusterIP"
    }
