"""What the evaluation report says, and the threshold that it recommends for Accept many."""

from dataclasses import replace

import pytest

from taxograft import Query, Taxonomy, Term, evaluate
from taxograft.evaluation.metrics import CalibrationMetrics
from taxograft.evaluation.report_summary import describe_threshold
from tests.support.reports import read_report_text

QUERIES = [
    Query(Term("pear juice", "Juice pressed from pears."), ("D24",)),
    Query(Term("gyokuro green tea"), ("D33",)),
]


@pytest.fixture(scope="module")
def evaluation(drinks_taxonomy, encoder):
    return evaluate(drinks_taxonomy, test=QUERIES, encoder=encoder)


@pytest.fixture
def render_text(tmp_path):
    def render_text(evaluation, **options):
        evaluation.save_report(tmp_path / "report.html", **options)
        return read_report_text(tmp_path / "report.html")

    return render_text


def build_calibration(*groups):
    """Each group is (confidence, number of correct predictions, number of incorrect ones)."""
    return CalibrationMetrics.from_predictions(
        [
            (confidence, is_correct)
            for confidence, hit_count, error_count in groups
            for is_correct in [True] * hit_count + [False] * error_count
        ]
    )


@pytest.mark.parametrize(
    ("groups", "expected_headline", "expected_evidence"),
    [
        # Wilson's lower bound for n hits out of n is n / (n + 3.84), which passes 0.9 at n = 35.
        ([(0.96, 35, 0)], "use a threshold of 95%", "expect 90% to 100%"),
        ([(0.96, 34, 0)], "Too few terms", "expect 89% to 100%"),
        ([(0.96, 1, 0)], "Too few terms", "1 term (100.0%) had"),
        ([(0.96, 5, 0), (0.85, 95, 2), (0.6, 10, 30)], "threshold of 80%", "right for 100 of them"),
        ([(0.96, 500, 0), (0.4, 5, 5)], "threshold of 95%", "500 terms (98.0%)"),
        ([(0.92, 70, 30), (0.6, 10, 30)], "No threshold", "best supported is 90%"),
        ([(0.4, 100, 0)], "No threshold", "No first suggestion had a confidence of 50%"),
    ],
)
def test_threshold_is_recommended_only_with_enough_evidence(
    groups, expected_headline, expected_evidence
):
    headline, evidence = describe_threshold(build_calibration(*groups), min_threshold=0.5)
    assert expected_headline in headline and expected_evidence in evidence


@pytest.mark.parametrize(("source", "expected"), [("held-out", "90%"), ("release", "70%")])
def test_held_out_leaves_do_not_lower_default_threshold(
    evaluation, render_text, monkeypatch, source, expected
):
    calibration = build_calibration((0.92, 50, 0), (0.75, 50, 0))
    monkeypatch.setattr(type(evaluation), "confidence", calibration)
    text = render_text(replace(evaluation, queries=source))
    assert f"For Accept many, use a threshold of {expected}." in text
    assert ("--against" in text) == (source == "held-out")


def test_report_opens_with_plain_sentences(evaluation, render_text):
    text = render_text(evaluation, taxonomy_path="/home/a/drinks.csv", queries_path="b/new.csv")
    title, source, accuracy, threshold, *_ = text.splitlines()
    assert title == "Evaluation of drinks.csv"
    assert source == (
        "Taxograft placed 2 terms from new.csv in drinks.csv. The figures are for the method "
        "ranker, with definitions (1 of 2 terms), and without an LLM."
    )
    assert accuracy.startswith("The first suggestion was right for 1 of 2 terms (50.0%).")
    assert accuracy.endswith("9% to 91%. So few terms give only a rough estimate.")
    assert "Accept many" in threshold and "use a threshold" not in threshold


def test_report_defines_scores_and_shows_paths_of_errors(evaluation, render_text):
    lines = render_text(evaluation).splitlines()
    assert {"H@1", "MRR", "Wu-Palmer", *evaluation.baselines} <= set(lines)
    assert lines[lines.index("Suggested") + 1].endswith("green tea D14 drink › tea › green tea")


def test_report_omits_sections_that_do_not_apply(drinks_taxonomy, encoder, render_text):
    result = evaluate(drinks_taxonomy, test=QUERIES[:1], encoder=encoder)
    text = render_text(result)
    assert result.scores.h1 == 100
    for title in ("Kinds of", "Cousin", "Path validity", "Lemma", "Word frequency", "confident er"):
        assert title not in text


def test_report_states_inputs(evaluation, drinks_taxonomy, encoder, render_text):
    assert "from names alone, and without" in render_text(replace(evaluation, names_only=True))
    assert "with the LLM m, whose answer was used for 1 term." in render_text(
        replace(evaluation, llm="m", llm_answer_count=1)
    )
    names = Taxonomy(replace(concept, definition="") for concept in drinks_taxonomy.values())
    for taxonomy, expected in [
        (names, "nearest-concept, from names alone"),
        (drinks_taxonomy, "from the terms' names alone"),
    ]:
        result = evaluate(taxonomy, test=QUERIES[1:], method="nearest-concept", encoder=encoder)
        assert expected in render_text(result)


def test_uncalibrated_method_gets_no_threshold(evaluation, render_text):
    text = render_text(replace(evaluation, method="nearest-sibling"))
    assert "Accept many is not available." in text and "Threshold" not in text


def test_evaluate_command_names_files_in_report(run_command, drinks_path, write_file, tmp_path):
    test_path = write_file("new.csv", "label,parents\npear juice,fruit juice\n")
    run_command("evaluate", drinks_path, "--test", test_path, "--report", "report.html", check=True)
    assert "1 term from new.csv in drinks.csv" in read_report_text(tmp_path / "report.html")
