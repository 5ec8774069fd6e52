"""The operators of ai.onnx.ml, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from single_node import SingleNode, f32, i64, integers, normal, random

import camshaft


def ml(op_type, x, outputs=1, opset=1, **attributes):
    inputs = x if isinstance(x, list) else [x]
    return SingleNode(op_type, inputs, outputs, domain="ai.onnx.ml", opset=opset, **attributes)


def floats(count):
    return normal(count).tolist()


def strings(*words):
    return np.array(words, object)


def with_gaps(x):
    x.flat[::5] = np.nan
    return x


def trees(prefix, targets, *, positive=False):
    """Four trees of up to seven nodes, with ids that are not positions. The third is a single leaf."""
    modes = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
    nodes, weights = [], []
    for tree, branches in enumerate([3, 2, 0, 3]):
        for node in range(2 * branches + 1):
            if node < branches:
                test = (modes[(tree + node) % 6], int(random.integers(3)), float(random.integers(-1, 2)), node % 2)
                nodes.append((tree, 2 * node, 4 * node + 2, 4 * node + 4, *test))
            else:
                nodes.append((tree, 2 * node, 0, 0, "LEAF", 0, 0.0, 0))
                for target in targets[: 1 + node % len(targets)] if tree else targets:
                    weights.append((tree, 2 * node, target, random.uniform(0, 0.25) if positive else random.normal()))
    names = [
        "treeids",
        "nodeids",
        "truenodeids",
        "falsenodeids",
        "modes",
        "featureids",
        "values",
        "missing_value_tracks_true",
    ]
    columns = [f"nodes_{name}" for name in names] + [f"{prefix}_{n}" for n in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(columns, map(list, [*zip(*nodes, strict=True), *zip(*weights, strict=True)]), strict=True))


ROWS = with_gaps(np.round(normal(40, 3)))


def regressor(x=ROWS, **attributes):
    return ml("TreeEnsembleRegressor", x, n_targets=2, **trees("target", [0, 1]) | attributes)


def classifier(targets, labels, *, positive=False, **attributes):
    attributes["classlabels_strings" if isinstance(labels[0], str) else "classlabels_int64s"] = labels
    return ml("TreeEnsembleClassifier", ROWS, 2, **trees("class", targets, positive=positive), **attributes)


def linear(count, **attributes):
    return ml(
        "LinearClassifier", normal(9, 4), 2, coefficients=floats(4 * count), intercepts=floats(count), **attributes
    )


def support_vectors(kernel):
    return {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "support_vectors": floats(24)}


def svm_regressor(kernel, **attributes):
    attributes |= support_vectors(kernel)
    return ml("SVMRegressor", normal(9, 4), n_supports=6, coefficients=floats(6), rho=[0.1], **attributes)


def svm_classifier(counts, **attributes):
    classes = len(counts)
    settings = {"vectors_per_class": counts, "classlabels_ints": list(range(5, 5 + classes)), **support_vectors("RBF")}
    settings |= {"coefficients": floats(6 * (classes - 1)), "rho": (normal(classes * (classes - 1) // 2) / 9).tolist()}
    return ml("SVMClassifier", normal(20, 4), 2, **settings | attributes)


def regressor_in_float64():
    attributes = trees("target", [0])
    for name in ("nodes_values", "target_weights"):
        attributes[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(attributes.pop(name)) - 1e-12)
    return ml("TreeEnsembleRegressor", ROWS.astype(np.float64), opset=3, n_targets=1, **attributes)


CATEGORIES = {"cats_strings": ["a", "b", "c"], "cats_int64s": [7, 8, 9]}
CASES = {
    "scaler": ml("Scaler", normal(5, 3), offset=floats(3), scale=floats(3)),
    "scaler_of_integers": ml("Scaler", integers(0, 9, 5, 3), offset=[1.5], scale=[0.5]),
    "imputer": ml("Imputer", with_gaps(normal(5, 3)), imputed_value_floats=floats(3), replaced_value_float=np.nan),
    "imputer_of_integers": ml("Imputer", integers(0, 3, 5, 3), imputed_value_int64s=[9], replaced_value_int64=1),
    **{f"norm_{norm}": ml("Normalizer", f32([[1, -4, 2], [0, 0, 0]]), norm=norm) for norm in ("MAX", "L1", "L2")},
    "norm_of_vector": ml("Normalizer", i64([3, 4]), norm="L2"),
    "one_hot": ml("OneHotEncoder", integers(6, 10, 4, 2), cats_int64s=[9, 7, 8]),
    "one_hot_with_gaps": ml("OneHotEncoder", i64([-(2**63), -5, -4, 0, 3, 9, 10, 2**63 - 1]), cats_int64s=[9, -4, 3]),
    "one_hot_far_apart": ml("OneHotEncoder", i64([0, 7, 10**9, 2**62]), cats_int64s=[10**9, 7, 2**62]),
    "one_hot_of_floats": ml("OneHotEncoder", f32([7, 8.5]), cats_int64s=[7, 8], zeros=0),
    "one_hot_of_strings": ml("OneHotEncoder", strings("b", "?", "a"), cats_strings=["a", "b"]),
    "categories_to_numbers": ml("CategoryMapper", strings("c", "?"), default_int64=-5, default_string="", **CATEGORIES),
    "numbers_to_categories": ml("CategoryMapper", i64([8, 0]), default_int64=0, default_string="no", **CATEGORIES),
    "classes": ml("LabelEncoder", i64([1, 5]), classes_strings=["a", "b"], default_int64=0, default_string="no"),
    "vectorizer": ml("FeatureVectorizer", [normal(2, 3), normal(2, 1), normal(2, 2)], inputdimensions=[2, 3, 2]),
    "linear_regressor": ml("LinearRegressor", normal(5, 4), targets=2, coefficients=floats(8), intercepts=floats(2)),
    "linear_regressor_of_vector": ml("LinearRegressor", normal(4), coefficients=floats(4)),
    "linear_softmax": linear(3, classlabels_ints=[5, 6, 7], post_transform="SOFTMAX"),
    "linear_strings": linear(2, classlabels_strings=["no", "yes"], post_transform="LOGISTIC"),
    "linear_one_score": linear(1, classlabels_ints=[5, 6]),
    **{f"svm_{kernel}": svm_regressor(kernel) for kernel in ("LINEAR", "POLY", "RBF", "SIGMOID")},
    "svm_one_class": svm_regressor("RBF", one_class=1),
    "svm_no_vectors": ml(
        "SVMRegressor", normal(9, 4), n_supports=0, coefficients=floats(4), rho=[0.1], kernel_params=floats(3)
    ),
    **{
        f"trees_{how}": regressor(aggregate_function=how, base_values=[1.0, 2.0])
        for how in ("SUM", "AVERAGE", "MIN", "MAX")
    },
    "trees_in_float64": regressor_in_float64(),
    "forest": classifier([0, 1, 2], ["a", "b", "c"], positive=True),
    "boosted": classifier([0, 1, 2], [4, 5, 6], post_transform="SOFTMAX", base_values=floats(3)),
    "binary_forest": classifier([0], [4, 5], positive=True),
    "binary_margin": classifier([0], [4, 5]),
    "binary_boosted": classifier([0], [4, 5], post_transform="LOGISTIC"),
    "binary_boosted_with_base": classifier([0], [4, 5], post_transform="LOGISTIC", base_values=[0.5]),
    "binary_on_second_class": classifier([1], [4, 5], positive=True),
    "binary_boosted_on_second_class": classifier([1], [4, 5], post_transform="LOGISTIC"),
    "svc_binary": svm_classifier([4, 2]),
    "svc_votes": svm_classifier([1, 2, 2, 1]),
    "svc_binary_probabilities": svm_classifier([4, 2], prob_a=[-2.0], prob_b=[0.1]),
    "svc_probabilities": svm_classifier([1, 2, 2, 1], prob_a=floats(6), prob_b=floats(6)),
    "svc_no_vectors": svm_classifier([0, 0, 0], vectors_per_class=None, coefficients=floats(12), rho=[0.3]),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_onnxruntime(name, device):
    CASES[name].check(device)


def test_a_single_logistic_score_gives_both_probabilities(device):
    """onnxruntime leaves the transform out."""
    node = ml(
        "LinearClassifier",
        f32([[-1], [0.25]]),
        2,
        coefficients=[2.0],
        intercepts=[0.0],
        classlabels_ints=[5, 6],
        post_transform="LOGISTIC",
    )
    node.check(device, [i64([5, 6]), 1 / (1 + np.exp(f32([[-2, 2], [0.5, -0.5]])))])


def test_two_scored_classes_give_the_better_one(device):
    """onnxruntime gives 1 or 0, as the second score is positive or not."""
    node = classifier([0, 1], [4, 5], positive=True)
    scores = node.onnxruntime()[1]
    node.check(device, [4 + scores.argmax(1), scores])


@pytest.mark.parametrize("name", ["svc_probabilities", "forest", "linear_softmax", "one_hot_of_floats"])
def test_one_engine_serves_every_batch(name, device):
    node = CASES[name]
    engine = camshaft.build(node.model(symbolic=True), device=device)
    whole = engine.run(node.inputs)
    for rows in (1, 0):
        for output, got in engine.run({"in0": node.inputs["in0"][:rows]}).items():
            assert got.shape == whole[output][:rows].shape
            assert got.ravel().tolist() == pytest.approx(whole[output][:rows].ravel().tolist(), abs=1e-6)


def test_a_declared_map_output_is_refused_with_the_way_to_export_without_it():
    model = ml("ZipMap", normal(2, 2), classlabels_int64s=[0, 1]).model()
    scores = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    model.graph.output[0].type.CopyFrom(helper.make_sequence_type_proto(scores))
    with pytest.raises(camshaft.Error, match="zipmap=False"):
        camshaft.build(model, device="cpu")


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("node", "message"),
    [
        (ml("ZipMap", normal(2, 2), classlabels_int64s=[0, 1]), "zipmap=False"),
        (ml("Scaler", normal(2, 3), offset=floats(2), scale=floats(2)), "one for each feature"),
        (ml("Normalizer", normal(2, 3), norm="L3"), "MAX, L1, L2"),
        (ml("OneHotEncoder", i64([7, 3]), cats_int64s=[7, 8], zeros=0), "not one of the categories"),
        (ml("LinearRegressor", normal(2, 3), coefficients=floats(4)), "as many features"),
        (linear(2, classlabels_ints=[1, 2, 3]), "coefficients|intercepts"),
        (regressor(nodes_values=[0.0]), "differ in length"),
        (regressor(nodes_truenodeids=[1] * 20), "tree 0 has no node 1"),
        (regressor(nodes_truenodeids=[0] * 20), "a tree has a cycle"),
        (regressor(nodes_modes=["BRANCH"] * 20), "unknown mode"),
        (regressor(nodes_featureids=[3] * 20), "feature 3"),
        (regressor(base_values=floats(3)), "base_values"),
        (svm_classifier([3, 3], rho=floats(2)), "rho"),
        (svm_classifier([7, -1]), "vectors_per_class"),
        (classifier([0, 3], [4, 5, 6]), "class_ids holds 3"),
    ],
)
def test_refusals(node, message, symbolic):
    with pytest.raises(camshaft.Error, match=message):
        node.run("cpu", symbolic=symbolic)
