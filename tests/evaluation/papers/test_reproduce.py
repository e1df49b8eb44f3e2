import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from mngs_core.errors import MngsError, UsageError
from mngs_core.evaluation import metrics, papers
from mngs_core.evaluation.papers import clusterers, corpus, trials
from mngs_core.evaluation.papers.clustering import salt_and_pepper
from mngs_core.evaluation.papers.datasets import load_aligned
from mngs_core.evaluation.papers.report import Cell, Table
from mngs_core.models.lrntf import ntf
from mngs_core.models.lrntf.estimator import LRNTF
from mngs_core.models.mngs.estimator import MNGS


@pytest.fixture(scope="module")
def catalog(tmp_path_factory, catalog_of, write_classes):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    write_classes(folder / "photos", ["a", "b", "c", "d"], count=22)
    labels = np.arange(45) % 3
    rows = rng.random((3, 64))[labels] + 0.3 * rng.random((45, 64))
    matrices = {"fea": rows, "fourier": rows[:, :20], "pixel": rows[:, 20:], "gnd": labels}
    savemat(folder / "small.mat", matrices)
    return catalog_of(
        folder, cifar100="photos", cifar10="absent", orl="small.mat", handwritten="small.mat"
    )


def cells(report, table=0):
    return report.tables[table].rows


def test_named_experiments_write_markdown_json_and_pictures(catalog, tmp_path):
    events = []
    result = papers.reproduce(
        catalog,
        tmp_path,
        experiments=["Table2", "lrntf"],
        seeds=2,
        progress=lambda *e: events.append(e),
    )
    table2, lrntf = result.reports
    assert list(cells(table2)) == ["6", "8", "10", "12", "14", "16"]
    assert cells(table2)["6"]["precision"].published == 0.3812
    assert cells(table2)["6"]["precision"].mean > 0.8
    assert cells(lrntf)["LRNTF"]["ORL accuracy"].values == (100, 100)
    assert events[:3] == [("K: cifar100", done, 2) for done in range(3)]

    stored = json.loads((tmp_path / "table2.json").read_text())["tables"][0]["cells"][1]
    assert stored["values"] == list(cells(table2)["6"]["precision"].values)
    with Image.open(tmp_path / "table2.png") as picture:
        assert len(picture.getcolors(1 << 24)) > 20
    assert (tmp_path / "lrntf.md").read_text() in result.summary.read_text()
    assert any("~kriz/cifar.html" in line for line in result.missing)
    assert any("~kriz/cifar.html" in line for line in table2.notes)


@pytest.mark.full
def test_every_experiment_runs_and_gives_alone_what_it_gives_in_company(catalog, tmp_path):
    result = papers.reproduce(catalog, tmp_path, seeds=2)
    json.dumps(result.to_json(), allow_nan=False)
    assert [report.name for report in result.reports] == list(papers.EXPERIMENTS)
    for report in result.reports:
        assert report.tables or (tmp_path / report.picture).exists()
        if report.name in ("table4", "figure2", "noise"):
            alone = papers.run_experiment(
                papers.ExperimentContext(catalog, 2), report.name, tmp_path / "alone"
            )
            assert alone.tables == report.tables


def test_a_shared_factorisation_ranks_as_the_estimator_does(catalog):
    study = papers.ExperimentContext(catalog, 1)
    given = replace(trials.chosen("cifar100"), rank=3, gaussians=9)
    shared = trials.mngs_trial(study, "cifar100", 0, 5, given)
    model = MNGS(3, n_clusters=4, n_gaussians=9, paper=True, random_state=5)
    whole = trials.run_trial(corpus.corpus_of(study, "cifar100"), 0, model, "classic")
    assert (shared.precision, shared.average_precision) == (
        whole.precision,
        whole.average_precision,
    )
    assert (whole.recall[1.0], whole.precision[1.0]) == pytest.approx((1, 0.25))


def test_the_controls_are_parts_of_lrntf_itself():
    pictures = np.random.default_rng(0).random((60, 5, 5))
    bench = clusterers.ClusteringBaselines(pictures, 4, seed=3)
    for method, steps in ("LRNTF", {}), ("control: its start alone", {"max_iter": 0}):
        expected = LRNTF(4, 4, 3, **steps).fit_predict(pictures)
        np.testing.assert_array_equal(clusterers.METHODS[method](bench), expected)
    start = ntf.random_start(60, (5, 5), 4, 0)
    limit = ntf.factorize(bench.rows, start, 3, 1e6 * bench.plain_graph).codes
    np.testing.assert_allclose(
        clusterers.diffuse(bench.plain_graph, start.codes, 3), limit, rtol=1e-3
    )


def test_noise_hits_its_share_of_pixels():
    noisy = salt_and_pepper(np.full((100, 10, 10), 0.5), 0.2, np.random.default_rng(0))
    assert [np.mean(noisy == x) for x in (0, 0.5, 1)] == pytest.approx([0.1, 0.8, 0.1], abs=0.015)


def test_a_table_sets_measured_and_published_side_by_side():
    table = Table("Title", "D", {"8": {"p": Cell((1, 2, 3), 2.5)}, "9": {"q": Cell((4,))}}, 1)
    assert table.markdown().splitlines()[-2:] == [
        "| 8 | 2.0 ± 1.0 (2.5) |  |",
        "| 9 |  | 4.0 ± 0.0 |",
    ]


def test_faults_are_refused_before_any_work(catalog, catalog_of, tmp_path):
    absent = catalog_of(tmp_path, cifar10="absent")
    for experiments in None, ["table1"]:
        with pytest.raises(
            MngsError, match=r"CIFAR-10 is missing: get .*cifar\.html, and put it in .*absent"
        ):
            papers.reproduce(absent, tmp_path / "out", experiments=experiments)
    with pytest.raises(UsageError, match="unknown experiment 'table9'; choose from table1"):
        papers.reproduce(catalog, tmp_path / "out", experiments=["lrntf", "table9"])
    with pytest.raises(UsageError, match="seeds"):
        papers.reproduce(catalog, tmp_path / "out", seeds=0)
    assert not (tmp_path / "out").exists()
    with pytest.raises(MngsError, match="cannot write"):
        papers.reproduce(catalog, tmp_path / "catalog.yaml", progress=pytest.fail)


def test_by_default_it_runs_what_has_data(catalog, catalog_of, tmp_path):
    digits = catalog_of(tmp_path, handwritten=catalog.dataset("handwritten").sources[0])
    result = papers.reproduce(digits, tmp_path, seeds=1)
    assert [report.name for report in result.reports] == ["jnmf"]
    assert len(result.missing) == 6


@pytest.fixture
def published_sets(shared_data, catalog_of, tmp_path):
    files = {"coil20": "COIL20", "pie": "PIE_pose27", "orl": "ORL_32", "handwritten": "handwritten"}
    return catalog_of(tmp_path, **{k: shared_data / f"matrices/{v}.mat" for k, v in files.items()})


def mean_score(catalog, name, method, measure, seeds):
    pictures, labels = load_aligned(catalog, name)
    benches = (
        clusterers.ClusteringBaselines(pictures, len(set(labels)), seed) for seed in range(seeds)
    )
    return 100 * np.mean([measure(labels, clusterers.METHODS[method](b)) for b in benches])


@pytest.mark.full
@pytest.mark.parametrize(("name", "least"), [("coil20", 84), ("pie", 90), ("orl", 68)])
def test_lrntf_reaches_its_accuracy(published_sets, name, least):
    assert mean_score(published_sets, name, "LRNTF", metrics.cluster_accuracy, 3) >= least


@pytest.mark.full
@pytest.mark.parametrize(("name", "printed", "seeds"), [("coil20", 87.5, 10), ("pie", 88.6, 2)])
def test_gnmf_reaches_its_published_nmi(published_sets, name, printed, seeds):
    method = "GNMF with its authors' k-means"
    nmi = mean_score(published_sets, name, method, metrics.normalized_mutual_information, seeds)
    assert nmi == pytest.approx(printed, abs=2)


@pytest.mark.full
def test_jnmf_reaches_its_published_accuracy(published_sets, tmp_path):
    (report,) = papers.reproduce(published_sets, tmp_path, experiments=["jnmf"]).reports
    assert cells(report)["JNMF"]["Digits accuracy"].mean == pytest.approx(88.1, abs=3)
