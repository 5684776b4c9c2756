from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from commands import CHECKOUT
from films import embedded_cohort, write_encoder, write_films
from PIL import Image
from sklearn.linear_model import LogisticRegression

import equisurv as es
from equisurv.models.encoding import Embedded
from equisurv.models.model_fitting import fit_model
from equisurv.models.neural.pretrained import fetch_encoder
from equisurv.models.neural.vision import Embedder
from equisurv.models.presets import OWN_MODELS
from equisurv.models.saving import save_model
from equisurv.studies.user_study import embedding

FIXTURES = CHECKOUT / "tests/fixtures/images_v2"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("films")
    write_films(folder, 60)
    write_encoder(folder / "encoder", is_tiny=True)
    return folder


@pytest.fixture(scope="module")
def encoder(folder):
    return fetch_encoder(str(folder / "encoder"))


def fitted(folder, encoder, name, **changes):
    options = {"label": "ill", "drop": ["months", "died"]}
    if name == "SplineCox":
        options = {"time": "months", "event": "died", "drop": ["ill"]}
    cohort, images = embedded_cohort(folder, encoder, **options)
    spec, horizons = replace(OWN_MODELS[name], **changes), [0.5 if "label" in options else 12]
    return fit_model(spec, cohort, horizons=horizons, images=images)


def test_embeddings_equal_those_of_timm_itself(folder, encoder):
    files = sorted(map(str, folder.glob("films/*.png")))[:11]
    network = timm.create_model(f"local-dir:{folder / 'encoder'}", pretrained=True, num_classes=0)
    settings = timm.data.resolve_model_data_config(network) | {"crop_pct": 1}
    transform = timm.data.create_transform(**settings)
    inputs = torch.stack([transform(Image.open(file).convert("RGB")) for file in files])
    np.testing.assert_allclose(encoder.embed(files), network.eval()(inputs).detach(), atol=1e-4)


@pytest.mark.parametrize("precision", ["ieee", "tf32"])
def test_embedding_leaves_the_users_precision_as_it_was(folder, encoder, precision):
    cudnn = torch.backends.cudnn
    cudnn.conv.fp32_precision = precision  # the last is torch's default
    encoder.embed([str(next(folder.glob("films/*.png")))])
    assert (cudnn.conv.fp32_precision, cudnn.deterministic) == (precision, False)


def test_a_stopped_embedding_resumes_and_a_changed_file_alone_is_redone(
    folder, encoder, tmp_path, monkeypatch
):
    monkeypatch.setattr(embedding, "SHARD_IMAGES", 10)
    files, seen = sorted(map(str, folder.glob("films/*.png")))[:29], []
    files.append(str(tmp_path / "new.png"))
    (tmp_path / "new.png").write_text("not yet")

    def embed(wanted):
        seen.extend(wanted)
        return Embedder(encoder, "cpu").embed_readable(wanted)

    next(embedding.embed_with_store(files, embed, tmp_path))
    assert seen == files[:10]
    with pytest.raises(es.InputError, match=r"(?s)1 of 30 images.*new\.png"):
        list(embedding.embed_with_store(files, embed, tmp_path))
    assert seen == files
    Image.new("L", (64, 64), 99).save(files[-1])
    found = np.stack(list(embedding.embed_with_store(files, embed, tmp_path)))
    assert seen == [*files, files[-1]]
    np.testing.assert_allclose(found, encoder.embed(files), atol=1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"penalty": "individual"},
        {"penalty": "equal_odds_mmd", "weighting": "balanced"},
        {"penalty": "representation_adversary", "weighting": "group_dro", "loss": "logistic"},
    ],
)
def test_fine_tuning_moves_the_encoder_at_its_own_rate(folder, encoder, changes):
    one_step = {"max_epochs": 1, "batch_size": 500, "averaging": 0}
    model = fitted(folder, encoder, "FineTuned", **one_step, **changes)
    moves = [
        np.abs(model.image_encoder.weights[key] - each).max()
        for key, each in encoder.weights.items()
    ]
    assert max(moves) == pytest.approx(1e-4, rel=0.01)  # Adam's first step


def test_a_features_size_does_not_change_its_encoding():
    vectors = np.random.default_rng(0).gamma(3, size=(300, 8)).astype(np.float32)
    sizes = np.logspace(-7, 0, 8, dtype=np.float32)
    plain, resized = (pd.Series(list(each)) for each in (vectors, vectors * sizes))
    standard = (vectors - vectors.mean(axis=0)) / vectors.std(axis=0) / np.sqrt(8)
    for column in (plain, resized):
        np.testing.assert_allclose(Embedded.fit(column).encode(column), standard, atol=1e-5)


def test_a_feature_that_training_rows_hardly_have_is_not_magnified():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(300, 8)).astype(np.float32)
    vectors[:, :2], vectors[:3, 1] = 0, 1e-4
    vectors[:, 2] = 1 + 1e-7 * rng.normal(size=300)  # rounding
    term = Embedded.fit(pd.Series(list(vectors)))
    assert np.abs(term.scaled(np.full((1, 8), 2, np.float32))).max() < 4


def test_an_embedding_wider_than_the_rows_gets_the_exact_ridge_solution(folder, encoder):
    cohort, _ = embedded_cohort(folder, encoder, label="ill", images_only=True)
    noise = np.random.default_rng(0).normal(size=(len(cohort), 200))
    vectors = (noise + 0.2 * cohort.event[:, None]).astype(np.float32)
    cohort = replace(cohort, covariates=cohort.covariates.assign(file=list(vectors)))
    model = fit_model(OWN_MODELS["SplineLogistic"], cohort, horizons=[0.5])
    x = model.encoder.encode(cohort.covariates)
    design, (ridge,) = model.predictor.design(x), np.unique(model.predictor.weights["ridge"])
    plain = LogisticRegression(C=1 / ridge, tol=1e-10).fit(design.astype(float), ~cohort.event)
    np.testing.assert_allclose(
        model.predictor.survival(x)[:, 0], plain.predict_proba(design)[:, 1], atol=1e-4
    )


def test_fine_tuning_is_not_swamped_by_faint_features(folder, encoder):
    """A step moves them by far more than their spread, as it does many of DenseNet-121's."""
    torch.manual_seed(0)
    arguments = {"growth_rate": 8, "block_config": [1, 1], "num_classes": 0}
    network = timm.create_model("densenet121", **arguments)
    weights = {name: each.numpy() for name, each in network.state_dict().items()}
    weights["features.norm5.weight"][::2], weights["features.norm5.bias"][::2] = 1e-7, 1e-7
    faint = replace(encoder, architecture="densenet121", arguments=arguments, weights=weights)
    model = fitted(folder, faint, "FineTuned", max_epochs=2, averaging=0, match_mean=False)
    files = sorted(map(str, folder.glob("films/*.png")))
    rows = pd.DataFrame({"group": "A", "age": 60, "file": list(model.image_encoder.embed(files))})
    assert np.abs(model.predictor.outputs(model.encoder.encode(rows))).max() < 2


def test_a_narrow_encoders_gradients_are_those_of_double_precision(encoder):
    embedder = Embedder(encoder, "cpu")
    shape = (96, *encoder.size, 3)
    images = embedder.inputs(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))

    def gradients(network, inputs):
        return torch.autograd.grad(network(inputs).square().sum(), list(network.parameters()))

    found = gradients(embedder.network, images)
    for ours, exact in zip(
        found, gradients(embedder.network.double(), images.double()), strict=True
    ):
        assert (ours - exact).norm() <= 0.01 * exact.norm()


@pytest.mark.parametrize("name", ["SplineCox", "SplineLogistic", "FineTuned"])
def test_a_saved_model_holds_its_encoder_and_no_file_name(
    folder, encoder, name, tmp_path, monkeypatch
):
    model = fitted(folder, encoder, name, **({"max_epochs": 2} if name == "FineTuned" else {}))
    save_model(model, tmp_path)
    assert not any(b"SECRET" in path.read_bytes() for path in tmp_path.iterdir())
    assert model.predictor.covariance is None
    monkeypatch.chdir(folder)
    rows = pd.read_csv("films.csv").head(9)
    risk = es.load_model(tmp_path).predict_risk(rows)
    x = model.encoder.encode(rows.assign(file=list(model.image_encoder.embed(list(rows["file"])))))
    np.testing.assert_allclose(risk, 1 - model.predictor.survival(x), atol=1e-5)
    rows.loc[2, "file"] = None
    with pytest.warns(UserWarning, match="no image"):
        assert np.isnan(es.load_model(tmp_path).predict_risk(rows)[:, 0]).tolist() == list(
            rows.index == 2
        )


@pytest.mark.parametrize("name", ["SplineLogistic", "FineTuned"])
def test_models_of_format_2_predict_as_they_did(name, tmp_path, monkeypatch):
    monkeypatch.chdir(FIXTURES)
    rows = pd.read_csv("rows.csv")
    np.testing.assert_allclose(es.load_model(name).predict_proba(rows)[:, 1], rows[name], atol=1e-4)


def test_an_encoder_that_cannot_be_loaded_is_explained(tmp_path):
    with pytest.raises(es.InputError, match=r"must hold timm's config\.json"):
        fetch_encoder(str(tmp_path))
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").touch()
    with pytest.raises(es.InputError, match="not an encoder that timm can load"):
        fetch_encoder(str(tmp_path))
